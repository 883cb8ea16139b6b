import numpy as np
from sensor_msgs.msg import Image
from visualization_msgs.msg import Marker, MarkerArray

from driver import Driver
from showroom import furnished_film
from spec_slam.ros import convert, topics
from spec_slam.ros.nodes.base import LATCHED
from writers import OPTICAL


def test_a_users_masks_become_objects_and_the_mappers_death_harms_nothing(graph):
    (film, meshes, masks), driver = furnished_film(), Driver(graph)
    markers, publisher = (
        graph.listen(MarkerArray, topics.OBJECTS, LATCHED),
        graph.probe.create_publisher(Image, topics.MASKS, 30),
    )
    for name in ("tracker", "backend", "objects"):
        graph.start(name, {"objects.enabled": True, "objects.classes": ", ".join(meshes)})
    graph.ready("tracker", "backend", "objects")
    # Again and again, since the topic is best effort.
    faulty = convert.image(film.frames[0].image[:8, :8], convert.header(1, OPTICAL))
    timer = graph.probe.create_timer(0.2, lambda: publisher.publish(faulty))
    graph.until(lambda: "expected mono16" in graph.log("objects"))
    timer.cancel()
    for frame, shown in zip(film.frames[:20], masks, strict=False):
        labels = sum(1000 * number * mask for number, mask in enumerate(shown.values(), 1)).astype(np.uint16)
        publisher.publish(convert.image(labels, convert.header(frame.stamp_ns, OPTICAL)))
        driver.play([frame])
        graph.idle(0.05)
    graph.until(lambda: markers and {each.text for each in markers[-1].markers} == {"", *meshes})
    assert sum(each.type == Marker.TRIANGLE_LIST and len(each.points) >= 36 for each in markers[-1].markers) == 3
    graph.processes["objects"].kill()
    driver.play(film.frames[20:])
    graph.stop("backend")
