"""The loops that the live benchmark runs beside the daemon: YAMNet's, and each side's capture."""

import sys
from itertools import cycle
from pathlib import Path
from queue import SimpleQueue

import numpy as np

# Each loop imports only what it needs, because its memory and start-up are measured.
HOP_S = 0.1
RATE_HZ = 16000
# The daemon's, with the built-in model.
BLOCK_S = 0.04


def capture_alone(device: str, *batch_blocks: str) -> None:
    """Ask for batches of these many blocks in turn, so as to wake as often as the daemon does."""
    from aedstream.sources.microphone import Microphone

    wanted_s = cycle([(int(n_blocks) - 0.5) * BLOCK_S for n_blocks in batch_blocks])
    microphone = Microphone(device, RATE_HZ, BLOCK_S)
    for _ in microphone.blocks():
        microphone.wanted_s = next(wanted_s)


def yamnet_loop(device: str, folder: str = "", endpoint: str = "") -> None:
    """Publishes every window's scores. Without a folder, it only captures."""
    import sounddevice
    import zmq

    from train.yamnet import WINDOW_SAMPLES, Yamnet

    yamnet = None
    if folder:
        yamnet = Yamnet(Path(folder), keep_tensors=False)
        socket = zmq.Context().socket(zmq.PUB)
        socket.bind(endpoint)
    blocks: SimpleQueue[np.ndarray] = SimpleQueue()
    window = np.zeros(WINDOW_SAMPLES, np.float32)
    hop = round(HOP_S * RATE_HZ)
    with sounddevice.InputStream(
        RATE_HZ, hop, device, 1, latency=HOP_S, callback=lambda block, *_: blocks.put(block.copy())
    ):
        while True:
            block = blocks.get()
            if yamnet:
                window = np.concatenate([window[hop:], block[:, 0]])
                socket.send_json(list(yamnet.scores(window).values()))


if __name__ == "__main__":
    if sys.argv[1] == "capture":
        capture_alone(*sys.argv[2:])
    else:
        yamnet_loop(*sys.argv[2:])
