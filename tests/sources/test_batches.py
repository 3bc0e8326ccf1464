"""No test machine has a sound card that can overflow, so the stream is given."""

import os
import time

import numpy as np
import pytest

from aedstream.sources.batches import HEADER, Batcher, align_blocks

RATE_HZ = 1000
BLOCK_SAMPLES = 100


class CountingStream:
    """Gives each sample its number, in real time. Like ALSA, it reports overflows a read late."""

    samplerate = RATE_HZ
    blocksize = BLOCK_SAMPLES
    channels = 1
    read_available = 0

    def __init__(self, latency):
        self.latency = latency
        self.will_overflow = False
        self._has_overflowed = False
        self._n_read = 0
        self._began = time.monotonic() - BLOCK_SAMPLES / RATE_HZ

    def read(self, n_samples):
        overflowed = self._has_overflowed
        self._has_overflowed = self.will_overflow
        self.will_overflow = False
        samples = np.arange(self._n_read, self._n_read + n_samples, dtype=np.float32)
        self._n_read += n_samples
        time.sleep(max(0, self._began + self._n_read / RATE_HZ - time.monotonic()))
        return samples.tobytes(), overflowed


class Reader:
    def __init__(self, latency_s=0.3):
        self.stream = CountingStream(latency_s)
        orders, self.orders = os.pipe()
        self._batches, batches = os.pipe()
        self.descriptors = [orders, self.orders, self._batches, batches]
        self._batcher = Batcher(self.stream, orders, batches)

    def take(self, orders=b""):
        """The next batch's samples, and the count of overflows."""
        os.write(self.orders, orders)
        self._batcher.send_next()
        n_samples, n_delivered, _, n_overflows, _ = HEADER.unpack(
            os.read(self._batches, HEADER.size)
        )
        samples = np.frombuffer(os.read(self._batches, 4 * n_samples), np.float32)
        np.testing.assert_array_equal(samples, np.arange(n_delivered - n_samples, n_delivered))
        return samples, n_overflows


@pytest.fixture
def reader(request):
    reader = Reader(*getattr(request, "param", ()))
    yield reader
    for descriptor in reader.descriptors:
        os.close(descriptor)


def test_the_newest_order_stands_until_the_next(reader):
    sizes = [reader.take(orders)[0].size for orders in (b"", b"\2\3", b"", b"\1")]
    assert sizes == [100, 300, 300, 100]


@pytest.mark.parametrize("reader", [[0.1]], indirect=True)
def test_it_never_sleeps_for_longer_than_the_device_can_wait(reader):
    reader.take()
    assert reader.take(b"\3")[0].size == 100


def test_blocks_that_are_overdue_are_sent_singly(reader):
    reader.take()
    time.sleep(0.2)
    assert reader.take(b"\2")[0].size == 100


def test_it_does_not_sleep_on_audio_that_is_waiting(reader):
    reader.stream.read_available = 190
    reader.take()
    assert reader.take(b"\2")[0].size == 100


@pytest.mark.parametrize(("n_waiting", "first_sample"), [(3, 200), (98, 298)])
def test_a_short_first_piece_does_not_make_every_block_wait(n_waiting, first_sample):
    stream = CountingStream(latency=0.3)
    stream.read_available = n_waiting
    align_blocks(stream)
    assert np.frombuffer(stream.read(1)[0], np.float32) == first_sample


def test_an_overflow_is_reported_with_the_batch_that_it_fell_in(reader):
    reader.stream.will_overflow = True
    assert [reader.take()[1], reader.take()[1]] == [1, 1]
