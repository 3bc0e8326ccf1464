"""A real MQTT broker on loopback."""

import shutil
import subprocess

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.daemon.servers import PASSWORD, is_open
from tests.helpers import free_port, need, wait_for


class Broker:
    """Mosquitto, with a login and TLS, and a client that keeps what Home Assistant would see."""

    def __init__(self, spawn, folder):
        self._program = shutil.which("mosquitto", path="/usr/sbin:/usr/bin:/usr/local/sbin")
        need(self._program and shutil.which("openssl"), "mosquitto")
        self._spawn, self._folder, self.port = spawn, folder, free_port()
        self.certificate = folder / "broker.crt"
        subprocess.run(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=b"
            " -addext subjectAltName=IP:127.0.0.1 -keyout broker.key -out broker.crt"
            f" && mosquitto_passwd -c -b passwords home {PASSWORD}",
            shell=True,
            cwd=folder,
            check=True,
            capture_output=True,
        )
        lines = [f"listener {self.port} 127.0.0.1", "user root", "password_file passwords"]
        lines += ["certfile broker.crt", "keyfile broker.key"]
        (folder / "broker.conf").write_text("\n".join(lines) + "\n")
        self.url = f"mqtts://home:{PASSWORD}@127.0.0.1:{self.port}"
        self.state, self.history = {}, []
        self.start()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.username_pw_set("home", PASSWORD)
        self.client.tls_set(self.certificate)
        self.client.reconnect_delay_set(1, 1)
        self.client.on_connect = lambda client, *_: client.subscribe("#")
        self.client.on_message = self._note
        self.client.connect("127.0.0.1", self.port)
        self.client.loop_start()

    def _note(self, _client, _data, message):
        self.state[message.topic] = message.payload.decode()
        self.history.append((message.topic, message.payload.decode()))

    def start(self):
        command = [self._program, "-c", "broker.conf"]
        self.process = self._spawn(command, cwd=self._folder, stderr=subprocess.DEVNULL)
        wait_for(lambda: is_open(self.port))

    def until(self, topic, payload):
        wait_for(lambda: self.state.get(topic) == payload)
