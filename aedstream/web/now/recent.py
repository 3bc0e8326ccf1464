"""The last 24 hours, for the Now view: what was heard, and when nothing could be."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from ...messages.ranks import exactness
from ...reports.listened import Coverage
from ...store.totals import Stretch
from ..live.board import describe_label

RECENT_S = 24 * 3600
# Sounds of one kind with a shorter pause between them are one spell.
_SPELL_PAUSE_S = 600
_MAX_KINDS = 50
# A restart, or a microphone that is plugged straight back in, takes less than this.
_LEAST_UNHEARD_S = 20
_MAX_UNHEARD = 100


def describe_sounds(onsets_s: Mapping[tuple[str, str], Sequence[float]]) -> list[dict[str, Any]]:
    """By rank, and then the latest first. Each has its last onset, and then its spells' first."""
    oldest_s = time.time() - RECENT_S
    sounds: list[dict[str, Any]] = []
    for (source, label), newest_first in onsets_s.items():
        recent_s = [onset_s for onset_s in newest_first if onset_s > oldest_s]
        if recent_s:
            pairs = pairwise([*recent_s, 0])
            spells_s = [later for later, earlier in pairs if later - earlier > _SPELL_PAUSE_S]
            shown = {"source": source, "times": [recent_s[0], *spells_s]}
            sounds.append(describe_label(label) | shown)
    sounds.sort(key=lambda sound: (sound["rank"], -exactness(sound["label"]), -sound["times"][0]))
    return sounds[:_MAX_KINDS]


def describe_unheard(stretches: Iterable[Stretch]) -> list[dict[str, Any]]:
    """The breaks in each source's listening that are over, the latest first."""
    oldest_s = time.time() - RECENT_S
    by_source = defaultdict(list)
    for stretch in stretches:
        by_source[stretch.source].append(stretch)
    unheard: list[dict[str, Any]] = []
    for source, own in by_source.items():
        for began_s, ended_s in Coverage(own).breaks():
            if ended_s > oldest_s and ended_s - began_s >= _LEAST_UNHEARD_S:
                unheard.append({"source": source, "began": began_s, "ended": ended_s})
    unheard.sort(key=lambda each: -each["ended"])
    return unheard[:_MAX_UNHEARD]
