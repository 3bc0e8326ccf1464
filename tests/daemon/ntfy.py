"""A real ntfy server on loopback."""

import json
import os
import shutil
import subprocess
from urllib.request import urlopen

from tests.daemon.servers import is_open
from tests.helpers import free_port, need, wait_for

TOPIC = "hunter2topic"


class Ntfy:
    """It reads no settings but its own, which name no upstream server."""

    def __init__(self, spawn, folder):
        self._program = shutil.which("ntfy")
        need(self._program, "ntfy")
        self._spawn = spawn
        self._port = free_port()
        self._base = f"http://127.0.0.1:{self._port}"
        self._settings = folder / "ntfy.yml"
        settings = {
            "listen-http": f"127.0.0.1:{self._port}",
            "base-url": self._base,
            "upstream-base-url": "",
            # Its cache in memory answers 500 to a poll that comes while it is being written.
            "cache-file": str(folder / "ntfy.db"),
            "cache-startup-queries": "pragma journal_mode = WAL; pragma synchronous = off;",
            "attachment-cache-dir": str(folder / "attachments"),
            "visitor-request-limit-exempt-hosts": "127.0.0.1",
        }
        self._settings.write_text(json.dumps(settings))
        # Without the mode, a mistake in a URL could send Apprise to the public server.
        self.url = f"ntfy://127.0.0.1:{self._port}/{TOPIC}?mode=private"

    def start(self):
        command = [self._program, "serve", "--config", self._settings]
        self._spawn(command, env={"PATH": os.defpath}, stderr=subprocess.DEVNULL)
        wait_for(lambda: is_open(self._port))
        return self

    def messages(self):
        with urlopen(f"{self._base}/{TOPIC}/json?poll=1") as answer:
            return [json.loads(line) for line in answer]

    def until(self, words):
        """Return the first message that has these words."""
        return wait_for(lambda: [m for m in self.messages() if words in m["message"]])[0]
