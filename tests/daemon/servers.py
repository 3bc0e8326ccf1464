"""What the servers in these tests share."""

import socket

PASSWORD = "hunter2secret"


def is_open(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))
