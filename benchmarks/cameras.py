"""Stands in for many cameras: an HTTP server on loopback that sends recordings at their real pace.

/NUMBER is NUMBER.wav as endless 16-bit PCM, in packets of 64 ms, as AAC has at 16 kHz.
Each connection's first sample is dated in the folder's NUMBER.began, in Unix seconds.
"""

import argparse
import socket
import struct
import time
import wave
from collections import deque
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

PACKET_S = 0.064
# Connections are spread over this many turns of each packet's time.
_N_TURNS = 16
_NO_LENGTH = 0xFFFFFFFF


class _Camera(NamedTuple):
    connection: socket.socket
    packets: deque[memoryview]


def _wav_header(rate_hz: int) -> bytes:
    form = struct.pack("<IHHIIHH", 16, 1, 1, rate_hz, 2 * rate_hz, 2, 16)
    no_length = struct.pack("<I", _NO_LENGTH)
    return b"RIFF" + no_length + b"WAVEfmt " + form + b"data" + no_length


def _answer(connection: socket.socket, folder: Path, began_unix_s: float) -> _Camera:
    number = int(connection.recv(4096).split()[1].strip(b"/"))
    with wave.open(str(folder / f"{number}.wav")) as file:
        rate_hz = file.getframerate()
        pcm = memoryview(file.readframes(file.getnframes()))
    size = 2 * round(PACKET_S * rate_hz)
    packets = deque(pcm[first : first + size] for first in range(0, len(pcm) - size, size))
    (folder / f"{number}.began").write_text(str(began_unix_s))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: audio/wav\r\n\r\n" + _wav_header(rate_hz))
    connection.setblocking(False)
    return _Camera(connection, packets)


def _send_packets(cameras: list[_Camera]) -> None:
    for camera in list(cameras):
        try:
            camera.connection.sendall(camera.packets[0])
            camera.packets.rotate(-1)
        except OSError:
            camera.connection.close()
            cameras.remove(camera)


def serve(server: socket.socket, folder: Path) -> None:
    server.setblocking(False)
    turns: list[list[_Camera]] = [[] for _ in range(_N_TURNS)]
    began_unix_s = time.time()
    for turn in count():
        due = began_unix_s + turn * PACKET_S / _N_TURNS
        time.sleep(max(0, due - time.time()))
        cameras = turns[turn % _N_TURNS]
        _send_packets(cameras)
        with suppress(BlockingIOError):
            connection, _ = server.accept()
            cameras.append(_answer(connection, folder, due))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("socket", type=int, help="the descriptor of a listening socket")
    arguments = parser.parse_args()
    serve(socket.socket(fileno=arguments.socket), arguments.folder)


if __name__ == "__main__":
    main()
