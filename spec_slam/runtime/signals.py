"""The signals that ask a run to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def stop_signals() -> list[signal.Signals]:
    """A closed terminal sends SIGHUP. Under `nohup` it is ignored, and stays so."""
    hears_hangup = signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * hears_hangup


@contextmanager
def on_stop(handler: Callable[[int], object]) -> Iterator[None]:
    """Only the main thread is ever interrupted, so in another this does nothing."""
    numbers = stop_signals() if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, lambda received, _: handler(received)) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal takes effect once the block has ended."""
    received: list[int] = []
    with on_stop(received.append):
        yield
    if received:
        signal.raise_signal(received[0])
