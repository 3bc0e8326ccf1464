"""Picks out of the sources' statuses what a store needs to tell quiet from unheard."""

from collections.abc import Mapping, Sequence

from ..messages.events import State, Status
from ..store.listening import Gap, LabelChange, ListeningChange, StateChange

# Statuses come every second. After a longer pause than this, the machine has been asleep or frozen.
_LONGEST_PAUSE_S = 5.0


class ListeningRecord:
    """labels holds what each source listens for, and may be replaced."""

    def __init__(self) -> None:
        self.labels: Mapping[str, Sequence[str]] = {}
        self._last_statuses: dict[str, Status] = {}
        self._stored_states: dict[str, State] = {}
        self._stored_labels: dict[str, Sequence[str]] = {}

    def changes_in(self, status: Status) -> list[ListeningChange]:
        source = status.source
        now_s = status.time.timestamp()
        changes: list[ListeningChange] = []
        if self._stored_states.get(source) != status.state:
            self._stored_states[source] = status.state
            changes.append(StateChange(source, status.state, now_s))
        labels = self.labels.get(source)
        if labels and self._stored_labels.get(source) != labels:
            self._stored_labels[source] = labels
            changes.append(LabelChange(source, labels, now_s))
        missing_s = _missing_s(self._last_statuses.get(source, status), status)
        self._last_statuses[source] = status
        if missing_s > 0:
            changes.append(Gap(source, now_s - missing_s, now_s))
        return changes

    def begin_again(self) -> None:
        """The store may have lost what it was told."""
        self._stored_states.clear()
        self._stored_labels.clear()


def _missing_s(last: Status, status: Status) -> float:
    pause_s = (status.time - last.time).total_seconds()
    if pause_s > _LONGEST_PAUSE_S:
        return pause_s
    return status.dropped_seconds - last.dropped_seconds
