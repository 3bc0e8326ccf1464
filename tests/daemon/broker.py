"""A real MQTT broker on loopback."""

import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.daemon.servers import PASSWORD, is_open
from tests.helpers import PATIENCE_S, free_port, need, wait_for

_NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"


def _shell(command, folder):
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)


def make_authority(folder, name):
    """As in Mosquitto's manual, it has no key usage."""
    files = f"-keyout {name}.key -out {name}.crt"
    _shell(f"openssl req -x509 {_NEW_KEY} -subj /CN={name} {files}", folder)
    return folder / f"{name}.crt"


class Broker:
    """Mosquitto, with a login and TLS, and a client that keeps what Home Assistant would see."""

    def __init__(self, spawn, folder):
        self._program = shutil.which("mosquitto", path="/usr/sbin:/usr/bin:/usr/local/sbin")
        need(self._program and shutil.which("openssl"), "mosquitto")
        self._spawn = spawn
        self._folder = folder
        self.port = free_port()
        self.certificate = make_authority(folder, "authority")
        (folder / "broker.ext").write_text("subjectAltName=IP:127.0.0.1")
        _shell(
            f"openssl req {_NEW_KEY} -subj /CN=b -keyout broker.key -out broker.csr"
            " && openssl x509 -req -in broker.csr -CA authority.crt -CAkey authority.key"
            " -CAcreateserial -extfile broker.ext -out broker.crt"
            f" && mosquitto_passwd -c -b passwords home {PASSWORD}",
            folder,
        )
        lines = [f"listener {self.port} 127.0.0.1", "user root", "password_file passwords"]
        lines += ["certfile broker.crt", "keyfile broker.key", "max_queued_messages 0"]
        (folder / "broker.conf").write_text("\n".join(lines) + "\n")
        self.url = f"mqtts://home:{PASSWORD}@127.0.0.1:{self.port}"
        self.state = {}
        self.history = []
        self.start()
        self.client = self._watch(self._note)

    def _watch(self, on_message):
        client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set("home", PASSWORD)
        client.tls_set(self.certificate)
        client.reconnect_delay_set(1, 1)
        subscribed = threading.Event()
        client.on_connect = lambda *_: client.subscribe("#")
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = on_message
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        assert subscribed.wait(PATIENCE_S)
        return client

    def retained(self):
        """What a newcomer is told. A message sent after subscribing marks the end of it."""
        topics = {}

        def note(_client, _data, message):
            topics[message.topic] = message.payload.decode()

        client = self._watch(note)
        client.publish("end", "end")
        wait_for(lambda: "end" in topics)
        client.disconnect()
        client.loop_stop()
        del topics["end"]
        return topics

    def retain(self, topics):
        for topic, payload in topics.items():
            self.client.publish(topic, payload, qos=1, retain=True).wait_for_publish(PATIENCE_S)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def _note(self, _client, _data, message):
        self.state[message.topic] = message.payload.decode()
        self.history.append((message.topic, message.payload.decode()))

    def start(self):
        command = [self._program, "-c", "broker.conf"]
        self.process = self._spawn(command, cwd=self._folder, stderr=subprocess.DEVNULL)
        wait_for(lambda: is_open(self.port))

    def until(self, topic, payload):
        wait_for(lambda: self.state.get(topic) == payload)


class DistantLink:
    """A proxy that delays each direction."""

    def __init__(self, port, delay_s):
        self._target_port = port
        self._delay_s = delay_s
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        self._sockets = [self._server]
        _in_thread(self._accept)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._server.accept()
                far = socket.create_connection(("127.0.0.1", self._target_port))
                self._sockets += [near, far]
                for sender, receiver in [(near, far), (far, near)]:
                    on_the_way = SimpleQueue()
                    _in_thread(self._read, sender, on_the_way)
                    _in_thread(self._write, receiver, on_the_way)

    def _read(self, sender, on_the_way):
        with suppress(OSError):
            while chunk := sender.recv(1 << 16):
                on_the_way.put((time.monotonic() + self._delay_s, chunk))
        on_the_way.put((0, b""))

    def _write(self, receiver, on_the_way):
        with suppress(OSError):
            while True:
                due, chunk = on_the_way.get()
                if not chunk:
                    receiver.shutdown(socket.SHUT_WR)
                    return
                time.sleep(max(0, due - time.monotonic()))
                receiver.sendall(chunk)

    def cut(self):
        for connection in self._sockets[1:]:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        for connection in self._sockets:
            connection.close()


def _in_thread(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()
