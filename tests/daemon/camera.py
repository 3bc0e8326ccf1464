"""A real RTSP server on loopback."""

import shutil
import subprocess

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
        self._spawn, self._port = spawn, free_port()
        audio = f"filesrc location={path} ! wavparse ! audioconvert ! rtpL16pay"
        self._pipeline = audio if path else "videotestsrc ! jpegenc ! rtpjpegpay"
        self.url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self._port}/cam"
        self.start()

    def start(self):
        arguments = self._port, f"( {self._pipeline} name=pay0 )", PASSWORD
        self.process = self._spawn([_SYSTEM_PYTHON, "-c", _RTSP_SERVER, *arguments])
        wait_for(lambda: is_open(self._port))
