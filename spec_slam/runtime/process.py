"""Process-wide settings that save CPU. Only our own processes apply them: a host program keeps its own."""

import ctypes
import os

# Our arrays are small: thread pools would burn more CPU waiting for work than they save doing it.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def configure_process() -> None:
    """Call before NumPy and OpenCV are imported."""
    os.environ.update(ONE_THREAD | os.environ)
    # Otherwise glibc hands each image's memory back to the system, and the next image pays to get it again.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 32 << 20)
