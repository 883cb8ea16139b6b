"""Our arrays are small: thread pools would burn more CPU waiting for work than they save doing it."""

import os

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}


def use_one_thread() -> None:
    """Call before NumPy and OpenCV are imported. Only our own processes do: a host program keeps its settings."""
    os.environ.update(ONE_THREAD | os.environ)
