"""The thread and bounded queue that keep an output from ever slowing detection."""

import threading
from collections import deque
from typing import Generic, TypeVar

Item = TypeVar("Item")
# The most that a sink takes from its queue at once.
_BATCH_ITEMS = 1000


class ThreadedSink:
    """An output with a thread of its own, which a subclass starts once it is ready."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.dropped = 0
        # True while what it is given cannot be delivered.
        self.failing = False
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    def _work(self) -> None:
        """Runs on the sink's own thread, until _closing is set and nothing is left."""
        raise NotImplementedError

    def close(self, timeout_s: float = 2) -> bool:
        """Return whether the thread finished in time."""
        with self._changed:
            self._closing.set()
            self._changed.notify()
        self._thread.join(timeout_s)
        return not self._thread.is_alive()


class QueuedSink(ThreadedSink, Generic[Item]):
    """A full queue loses its oldest item, so the latest state always gets through."""

    def __init__(self, name: str, capacity: int) -> None:
        super().__init__(name)
        self._items: deque[Item] = deque(maxlen=capacity)

    def _put(self, item: Item) -> None:
        with self._changed:
            if len(self._items) == self._items.maxlen:
                self.dropped += 1
            self._items.append(item)
            self._changed.notify()

    def _take(self, timeout_s: float | None) -> list[Item]:
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._closing.is_set(), timeout_s)
            return [self._items.popleft() for _ in range(min(_BATCH_ITEMS, len(self._items)))]

    def _running(self) -> bool:
        return bool(self._items) or not self._closing.is_set()
