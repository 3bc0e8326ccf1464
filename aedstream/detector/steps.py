"""Cuts audio into whole steps, which is all that the stages take."""

from typing import NamedTuple

import numpy as np

from ..kernels.cache import inline_kernel, kernel
from ..model.model import Model

# Full scale is 1. The limit admits floats that hold 32-bit integers, and keeps their power finite.
_MAX_SAMPLE = np.float32(2**31)


class StepQueue(NamedTuple):
    """waiting (n_streams, step_samples) holds n_waiting (1,) samples. last is (n_streams, 1)."""

    waiting: np.ndarray
    n_waiting: np.ndarray
    last: np.ndarray


def new_queue(step_samples: int, n_streams: int) -> StepQueue:
    return StepQueue(
        waiting=np.empty((n_streams, step_samples), np.float32),
        n_waiting=np.zeros(1, np.int64),
        last=np.zeros((n_streams, 1), np.float32),
    )


@inline_kernel
def _copy_sane(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(source.size):
        target[i] = source[i] if abs(source[i]) <= _MAX_SAMPLE else 0  # NaN fails the test too


@kernel
def take_steps(queue: StepQueue, samples: np.ndarray) -> np.ndarray:
    """Return the whole steps of what waits and then samples, with absurd samples made zero."""
    waiting = queue.waiting
    n_streams, step_samples = waiting.shape
    n_old = queue.n_waiting[0]
    n_new = samples.shape[1]
    n_left = (n_old + n_new) % step_samples
    steps = np.empty((n_streams, n_old + n_new - n_left), np.float32)
    if n_new == 0:
        return steps
    for stream in range(n_streams):
        if steps.size:
            n_taken = n_new - n_left
            for i in range(n_old):
                steps[stream, i] = waiting[stream, i]
            _copy_sane(samples[stream, :n_taken], steps[stream, n_old:])
            _copy_sane(samples[stream, n_taken:], waiting[stream])
        else:
            _copy_sane(samples[stream], waiting[stream, n_old:])
        queue.last[stream, 0] = waiting[stream, n_left - 1] if n_left else steps[stream, -1]
    queue.n_waiting[0] = n_left
    return steps


def flush_padding(model: Model, last_samples: np.ndarray) -> np.ndarray:
    """What follows a stream's end. It repeats the last sample, since a jump to 0 would click."""
    n_samples = model.decoder.flush_frames * model.features.hop_samples
    return np.repeat(last_samples, n_samples, axis=1)


def whole_recording(model: Model, samples: np.ndarray) -> np.ndarray:
    """Return (1, n): all the steps that the stages get when a detector reads samples (n,)."""
    queue = new_queue(model.step_samples, n_streams=1)
    steps = take_steps(queue, np.ascontiguousarray(samples[None], np.float32))
    last_steps = take_steps(queue, flush_padding(model, queue.last))
    return np.concatenate([steps, last_steps], axis=1)
