"""Live video: a GoPro in webcam mode, a stream's URL or a capture card."""

import json
import logging
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from queue import Empty, Queue
from threading import Event, Thread
from urllib.parse import urlsplit

import av

from spec_slam.config import GoProConfig
from spec_slam.errors import InputError
from spec_slam.io.calibration import Calibration
from spec_slam.io.gopro.video import as_frame
from spec_slam.types.frame import Frame

_log = logging.getLogger(__name__)

_API_PORT, _TIMEOUT_S, _RETRY_S = 8080, 3.0, 1.0
_WEBCAM = "res=7&fov=0"  # 720p and Wide
_LOW_DELAY = {"fflags": "nobuffer", "flags": "low_delay", "analyzeduration": "500000", "overrun_nonfatal": "1"}
_CLOCK_DRIFT = 1e-3


def live_frames(config: GoProConfig, calibration: Calibration, stopping: Event) -> Iterator[Frame]:
    """Every picture must be decoded, but only the newest is converted and handed on."""
    newest: Queue[tuple[av.VideoFrame, int]] = Queue()
    done = Event()
    receiver = Thread(target=_receive, args=(config, newest, done))
    receiver.start()
    try:
        while not stopping.is_set():
            with suppress(Empty):
                yield as_frame(*newest.get(timeout=0.1), calibration)
    finally:
        done.set()
        receiver.join()


def _receive(config: GoProConfig, newest: Queue[tuple[av.VideoFrame, int]], done: Event) -> None:
    complaint = ""
    while not done.is_set():
        try:
            with ExitStack() as stack:
                url = config.source or _start_webcam(config, stack)
                kind = "v4l2" if url.startswith("/dev/") else None
                container = stack.enter_context(av.open(url, format=kind, options=_LOW_DELAY, timeout=_TIMEOUT_S))
                for count, stamped in enumerate(_stamped(container, done)):
                    if not count:
                        complaint = ""
                        _log.info("receiving video")
                    with suppress(Empty):
                        newest.get_nowait()
                    newest.put(stamped)
            problem = "the video ended"
        except (InputError, OSError, HTTPException, av.FFmpegError, ValueError, IndexError) as error:
            # Not the error's whole text, which may hold a URL with a password.
            problem = f"no video: {getattr(error, 'strerror', None) or error}"
        if problem != complaint and not done.is_set():
            _log.warning("%s; trying again", complaint := problem)
        done.wait(_RETRY_S)


def _stamped(container: av.container.InputContainer, done: Event) -> Iterator[tuple[av.VideoFrame, int]]:
    """The stream's clock is steady and ours is true. The picture that was delayed least ties one to the other."""
    offset_ns, last_ns = None, 0
    for packet in container.demux(container.streams.video[0]):
        if done.is_set():
            return
        with suppress(av.InvalidDataError):  # after a lost packet, the next key frame mends the picture
            for picture in packet.decode():
                now_ns = time.time_ns()
                stream_ns = now_ns if picture.pts is None else round(picture.time * 1e9)
                if offset_ns is None or abs(now_ns - stream_ns - offset_ns) > _TIMEOUT_S * 1e9:
                    offset_ns = now_ns - stream_ns
                offset_ns = min(offset_ns + round(_CLOCK_DRIFT * 33e6), now_ns - stream_ns)
                last_ns = max(stream_ns + offset_ns, last_ns + 1)
                yield picture, last_ns


def _start_webcam(config: GoProConfig, stack: ExitStack) -> str:
    address = urlsplit(f"//{config.address or _usb_address()}")
    host, port = address.hostname or "", address.port or _API_PORT

    def call(command: str) -> int:
        connection = HTTPConnection(host, port, _TIMEOUT_S)
        try:
            connection.request("GET", f"/gopro/{command}")
            response = connection.getresponse()
            return (
                int(json.loads(response.read(1 << 16) or "{}").get("error", 0))
                if response.status == 200
                else response.status
            )
        finally:
            connection.close()

    def stop() -> None:
        with suppress(OSError, HTTPException, ValueError):
            call("webcam/stop")

    call("camera/control/wired_usb?p=0")  # control over USB and webcam mode exclude each other
    stop()
    other_port = "" if config.port == GoProConfig.port else f"&port={config.port}"  # HERO9 and 10 lack this option
    if code := call(f"webcam/start?{_WEBCAM}{other_port}"):
        raise InputError(f"the GoPro refused webcam mode with error {code}; set its USB connection to GoPro Connect")
    stack.callback(stop)
    with socket.create_connection((host, port), _TIMEOUT_S) as probe:  # to listen only on the camera's own link
        ours = probe.getsockname()[0]
    return f"udp://{ours}:{config.port}?localaddr={ours}"


def _usb_address() -> str:
    """Over USB a GoPro makes a network 172.2X.1YZ.0/24, from its serial number, and takes .51 in it."""
    for route in Path("/proc/net/route").read_text().splitlines()[1:]:
        a, b, c, _ = bytes.fromhex(route.split()[1])[::-1]
        if a == 172 and 20 <= b < 30 and 100 <= c < 200:
            return f"{a}.{b}.{c}.51"
    raise InputError("no GoPro is on USB; plug it in and turn it on, or set gopro.address or gopro.source")
