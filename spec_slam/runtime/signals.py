"""The signals that ask a run to stop."""

import signal

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
