import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aedstream.sources.ring import Ring


@given(st.lists(st.integers(0, 12), max_size=60))
def test_every_sample_keeps_its_place_whatever_is_dropped(actions):
    """0 reads, and any other number writes that many samples, each holding its own index."""
    ring, n_written, position, n_gaps = Ring(16, 1), 0, 0, 0
    for size in [*actions, *[0] * 20, 1, 0]:
        if size:
            ring.write_or_drop(np.arange(n_written, n_written + size, dtype=np.float32)[:, None])
            n_written += size
        elif piece := ring.read():
            n_lost, samples = piece
            position += n_lost
            assert samples[:, 0].tolist() == list(range(position, position + len(samples)))
            position += len(samples)
            n_gaps += bool(n_lost)
    assert (position, n_gaps) == (n_written, ring.n_overruns)
