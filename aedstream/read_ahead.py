"""Runs an iterator on a thread of its own, so that its work overlaps the caller's."""

import sys
import threading
from collections.abc import Generator, Iterable
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")


class _End(NamedTuple):
    error: BaseException | None = None


def read_ahead(items: Iterable[Item], n_ahead: int = 2) -> Generator[Item, None, None]:
    """Yield the items, and then raise their error, if any. At most n_ahead are made early.

    The work overlaps only where it releases the GIL, so items should be few and large. Closing
    this waits for the item that is being made, closes items if it is a generator, and ends the
    thread. So items must not wait for long, as on a pipe.
    """
    iterator = iter(items)
    made: SimpleQueue[Item | _End] = SimpleQueue()
    room = threading.Semaphore(n_ahead)
    stopping = threading.Event()

    def make() -> None:
        try:
            room.acquire()
            while not stopping.is_set():
                made.put(next(iterator))
                room.acquire()
        except StopIteration:
            made.put(_End())
        except BaseException as error:
            made.put(_End(error))

    thread = threading.Thread(target=make, name="read ahead", daemon=True)
    thread.start()
    try:
        while True:
            item = made.get()
            if isinstance(item, _End):
                if item.error is not None:
                    raise item.error
                return
            room.release()
            yield item
    finally:
        stopping.set()
        room.release()
        if not sys.is_finalizing():  # by then the thread can no longer run
            thread.join()
            if isinstance(iterator, Generator):
                iterator.close()
