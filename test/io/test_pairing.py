from hypothesis import given
from hypothesis import strategies as st

from spec_slam.io.sync.pairing import Pairer

MS = 1_000_000


@given(st.integers(-15, 15), st.integers(-100, 200), st.sets(st.integers(0, 29), max_size=8))
def test_each_image_gets_its_own_depth_however_they_arrive(offset_ms, delay_ms, missing):
    pairer, pairs = Pairer(300 * MS), []
    arrivals = [(40 * n, pairer.add_image, 40 * n, n) for n in range(30)]
    arrivals += [(40 * n + delay_ms, pairer.add_depth, 40 * n + offset_ms, n) for n in range(30) if n not in missing]
    for _, add, stamp_ms, number in sorted(arrivals, key=lambda arrival: arrival[0]):
        add((1000 + stamp_ms) * MS, number)
        pairs += pairer.pairs()
    pairs += pairer.pairs(ended=True)
    expected = [(n, None if n in missing else n) for n in range(30)]
    assert [(image.item, depth and depth.item) for image, depth in pairs] == expected


def test_images_stop_waiting_once_depth_has_ceased():
    pairer = Pairer(250 * MS)
    pairer.add_depth(0, "depth")
    for number in range(100):
        pairer.add_image((1000 + 33 * number) * MS, number)
        released = list(pairer.pairs())
    assert [(image.item, depth) for image, depth in released] == [(99, None)]


def test_an_image_does_not_wait_for_depth_that_would_be_hardly_nearer():
    pairer = Pairer(250 * MS)
    for stamp_ms in (1000, 1031, 1031):
        pairer.add_depth(stamp_ms * MS, stamp_ms)
    pairer.add_image(1048 * MS, "image")
    assert [depth.item for _, depth in pairer.pairs()] == [1031]
