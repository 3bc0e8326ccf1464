"""RTSP servers on loopback: a real one, and one with the habits of some cameras."""

import shutil
import socketserver
import struct
import subprocess
import threading
from contextlib import suppress
from email.message import Message
from http.client import parse_headers
from typing import NamedTuple

from tests.daemon.servers import PASSWORD, is_open
from tests.helpers import free_port, need, wait_for

# Debian's own Python has the GStreamer bindings.
_SYSTEM_PYTHON = "/usr/bin/python3"
_RTSP_SERVER = """
import sys, gi
gi.require_version("Gst", "1.0"); gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer as Rtsp
Gst.init(None)
server = Rtsp.RTSPServer(address="127.0.0.1", service=sys.argv[1])
factory = Rtsp.RTSPMediaFactory()
factory.set_launch(sys.argv[2])
permissions, auth, token = Rtsp.RTSPPermissions(), Rtsp.RTSPAuth(), Rtsp.RTSPToken()
for right in ("access", "construct"):
    permissions.add_permission_for_role("user", f"media.factory.{right}", True)
factory.set_permissions(permissions)
token.set_string("media.factory.role", "user")
auth.add_basic(Rtsp.RTSPAuth.make_basic("admin", sys.argv[3]), token)
server.set_auth(auth)
server.get_mount_points().add_factory("/cam", factory)
server.attach(None)
GLib.MainLoop().run()
"""


class Camera:
    """An RTSP server that asks for a password, and plays a WAV file or else video alone."""

    def __init__(self, spawn, path=None):
        check = [_SYSTEM_PYTHON, "-c", _RTSP_SERVER.partition("Gst.init")[0]]
        usable = shutil.which(_SYSTEM_PYTHON) and not subprocess.call(check)
        need(usable, "gir1.2-gst-rtsp-server-1.0")
        self._spawn = spawn
        self._port = free_port()
        audio = f"filesrc location={path} ! wavparse ! audioconvert ! rtpL16pay"
        self._pipeline = audio if path else "videotestsrc ! jpegenc ! rtpjpegpay"
        self.url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self._port}/cam"
        self.start()

    def start(self):
        arguments = self._port, f"( {self._pipeline} name=pay0 )", PASSWORD
        self.process = self._spawn([_SYSTEM_PYTHON, "-c", _RTSP_SERVER, *arguments])
        wait_for(lambda: is_open(self._port))


_SDP = {
    "video": "m=video 0 RTP/AVP 26\r\na=control:video\r\n",
    "audio": "m=audio 0 RTP/AVP 0\r\na=control:audio\r\n",
}


class _Request(NamedTuple):
    method: str
    url: str
    headers: Message


class _FussySession(socketserver.StreamRequestHandler):
    def handle(self):
        tracks = []
        with suppress(ConnectionError):
            for line in self.rfile:
                method, url, _ = line.decode().split()
                request = _Request(method, url, parse_headers(self.rfile))
                self.server.requests.append(request)
                if self.server.refusal and method != "OPTIONS":
                    status = self.server.refusal if "Authorization" in request.headers else 401
                    self._reply(request, status, 'WWW-Authenticate: Basic realm="camera"\r\n')
                elif method == "DESCRIBE":
                    sdp = "v=0\r\n" + "".join(_SDP[track] for track in self.server.tracks)
                    self._reply(request, 200, f"Content-Length: {len(sdp)}\r\n", sdp)
                elif method == "SETUP":
                    tracks.append(url.rpartition("/")[2])
                    self._reply(request, 200, f"Transport: {request.headers['Transport']}\r\n")
                else:
                    self._reply(request, 200)
                if method == "PLAY":
                    self.server.sessions.append(tracks)
                    if "video" in tracks:
                        return self._play(tracks)
        return None

    def _reply(self, request, status, headers="", body=""):
        first = f"RTSP/1.0 {status} -\r\nCSeq: {request.headers['CSeq']}\r\nSession: 1\r\n"
        self.wfile.write(f"{first}{headers}\r\n{body}".encode())

    def _play(self, tracks):
        if "audio" in tracks:
            for index in range(200):
                rtp = struct.pack(">BBHII", 0x80, 0, index, 160 * index, 1) + bytes(range(160))
                self.wfile.write(
                    struct.pack(">cBH", b"$", 2 * tracks.index("audio"), len(rtp)) + rtp
                )


class FussyCamera(socketserver.ThreadingTCPServer):
    """Is mute unless asked for video, and then sends 4 s of audio and hangs up.

    With a refusal, it answers every login with that status. sessions has the tracks of each play.
    """

    daemon_threads = True

    def __init__(self, refusal=None):
        super().__init__(("127.0.0.1", 0), _FussySession)
        self.refusal = refusal
        self.tracks = ["video", "audio"]
        self.requests = []
        self.sessions = []
        self.url = f"rtsp://127.0.0.1:{self.server_address[1]}/cam"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
