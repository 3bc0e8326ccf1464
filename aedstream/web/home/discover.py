"""The process that groups a store's clips for the page. It prints its Findings."""

import secrets
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from ...errors import AedstreamError
from ...model.file import BUILT_IN, load_model
from ...store.clip_events import events_with_clips
from ...training.home.discover.catalogue import Catalogue
from ...training.home.discover.groups import MAX_GROUPS, find_groups
from ...training.home.discover.recordings import NoClipsError, from_store
from .groups import Events, Findings, Group, Sound
from .jobs import RefusalError, print_result


def _as_sounds(records: np.ndarray, numbers: list[int], events: Events) -> list[Sound]:
    """records are the catalogue's, and numbers has the event of each of its recordings."""
    sounds = []
    for index, onset_s, offset_s in records[["recording", "onset_s", "offset_s"]].tolist():
        event = events.get(numbers[index])
        if event:
            times_s = round(onset_s, 2), round(offset_s, 2)
            sounds.append(Sound(event["number"], event["run"], event["id"], *times_s))
    return sounds


def search(store: Path, model_file: Path, n_answered: int) -> Findings:
    """Sounds are heard as that model's labels. Answered groups take no place from the others."""
    try:
        recordings = from_store(store)
    except NoClipsError:
        raise RefusalError("No clips have been kept yet, so there is nothing to compare.") from None
    own_model = None if model_file == BUILT_IN else load_model(model_file)
    with closing(Catalogue(load_model(), own_model)) as catalogue:
        for recording in recordings:
            with suppress(AedstreamError):  # a clip may be deleted meanwhile
                catalogue.add(recording, lambda _: None)
        if not catalogue.recordings:
            raise RefusalError("None of the clips could be read.")
        found = find_groups(catalogue, MAX_GROUPS + n_answered)

    numbers = [recording.event_number or 0 for recording in catalogue.recordings]
    events = events_with_clips(store, numbers)
    groups = []
    for each in found:
        typical = {sound.number: sound for sound in _as_sounds(each.typical, numbers, events)}
        group = Group(
            id=secrets.token_hex(4),
            heard_as=each.heard_as,
            sounds=_as_sounds(each.sounds, numbers, events),
            typical=list(typical.values()),
        )
        groups.append(group)
    return Findings(searched_at=time.time(), n_clips=len(numbers), groups=groups)


if __name__ == "__main__":
    print_result(lambda: search(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])))
