"""Which frames come in a usable order."""

_RESTART_NS = 1_000_000_000


def follows(stamp_ns: int, last_ns: int | None) -> bool:
    """Duplicate, zero and slightly backward stamps are faults. A long step back is a recording that starts again."""
    return last_ns is None or stamp_ns > last_ns or 0 < stamp_ns < last_ns - _RESTART_NS
