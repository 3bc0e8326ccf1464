from hypothesis import given
from hypothesis import strategies as st

from aedstream.sources.outbox import Outbox


@given(st.lists(st.integers(-9, 9), max_size=60))
def test_blocks_come_out_whole_and_in_order_whatever_is_dropped(actions):
    """A positive number writes a block of that size, and any other lets that many bytes out."""
    capacity = 16
    outbox = Outbox(capacity)
    out = bytearray()
    expected = bytearray()
    n_allowed = 0

    def write(view):
        nonlocal n_allowed
        n_taken = min(n_allowed, len(view))
        if not n_taken:
            raise BlockingIOError
        n_allowed -= n_taken
        out.extend(view[:n_taken])
        return n_taken

    for number, size in enumerate([*actions, -capacity]):
        if size > 0:
            block = bytes([number]) * size
            outbox.write_or_drop(block)
            n_held = len(expected) - len(out)
            if n_held + size <= capacity:
                expected += block
        else:
            n_allowed = -size
            outbox.drain(write)
    assert out == expected
    assert bool(outbox.n_overruns) == (len(out) < sum(size for size in actions if size > 0))
