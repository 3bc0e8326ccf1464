"""The audio of RTSP and HTTP streams."""

import logging
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

import av
from av.container import InputContainer

from ..errors import AedstreamError
from ..urls import parse_url, redact
from .base import Audio
from .files import LENIENT_TAGS, decode, format_of, to_arrays
from .timeline import Stamper

log = logging.getLogger(__name__)
_OPEN_S, _READ_S = 5.0, 3.0
_FIRST_RETRY_S, _LAST_RETRY_S = 0.5, 4.0
# Networks deliver unevenly. Only audio that stays this late has been lost.
_LATE_S = 1.0


class NetworkStream:
    """Reconnects for ever. A recording of known length is played at its real pace, once."""

    overruns = 0
    max_pause_s = 0.0

    def __init__(self, url: str, *, transport: str = "tcp", verify_tls: bool = True) -> None:
        parts = parse_url(url, "rtsp", "rtsps", "http", "https")
        self.name, self._url = redact(parts), parts.scheme + url[len(parts.scheme) :]
        self._options = {"probesize": "65536", "analyzeduration": "500000"}
        if parts.scheme.startswith("rtsp"):
            self._options |= {"rtsp_transport": transport, "allowed_media_types": "audio"}
        if parts.scheme.endswith("s"):
            self._options["tls_verify"] = str(int(verify_tls))
            if authorities := ssl.get_default_verify_paths().cafile:
                self._options["ca_file"] = authorities
        self._stopping = threading.Event()

    def blocks(self) -> Iterator[Audio]:
        stamper, complaint, wait_s = Stamper(_LATE_S), "", _FIRST_RETRY_S
        while not self._stopping.is_set():
            began, problem = time.monotonic(), "the stream ended"
            try:
                with self._open(self._options) as container:
                    is_recording = bool(container.duration) and container.format.name != "rtsp"
                    yield from self._read(container, stamper, paced=is_recording)
                    if is_recording:
                        return
            except av.ExitError:
                problem = "it does not answer"
            except (av.FFmpegError, OSError) as error:
                problem = error.strerror or "it failed"  # the whole error would quote the URL
                if "allowed_media_types" in self._options and not isinstance(error, OSError):
                    # Asked for audio alone, a camera that has none fails without saying why.
                    with suppress(av.FFmpegError, OSError):
                        self._open(self._options | {"allowed_media_types": "audio+video"}).close()
            if time.monotonic() - began > 2 * _OPEN_S:
                complaint, wait_s = "", _FIRST_RETRY_S
            if complaint != (complaint := problem) and not self._stopping.is_set():
                log.warning("%s: %s; trying again until it returns", self.name, problem)
            self._stopping.wait(wait_s)
            wait_s = min(2 * wait_s, _LAST_RETRY_S)

    def _open(self, options: dict[str, str]) -> InputContainer:
        container = av.open(self._url, options=options, timeout=(_OPEN_S, _READ_S), **LENIENT_TAGS)
        if not container.streams.audio:
            container.close()
            raise AedstreamError(f"{self.name} has no audio track; switch its microphone on")
        return container

    def _read(self, container: InputContainer, stamper: Stamper, *, paced: bool) -> Iterator[Audio]:
        due = time.monotonic()
        for (rate_hz, *_), frames in groupby(decode(container, self.name), format_of):
            stamper.restart(rate_hz)
            for samples in to_arrays(frames):
                due += len(samples) / rate_hz
                if self._stopping.wait((due - time.monotonic()) * paced):
                    return
                yield from stamper.stamp(samples, time.monotonic())

    def stop(self) -> None:
        self._stopping.set()
