"""What the servers in these tests share."""

import socket
from urllib.error import HTTPError
from urllib.request import urlopen

PASSWORD = "hunter2secret"


def is_open(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def ask(address, path):
    try:
        answer = urlopen(f"http://{address}/{path}")
    except HTTPError as error:
        answer = error
    with answer:
        return answer.status, answer.read().decode()
