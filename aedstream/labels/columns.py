"""Works out from a table's header what each column holds, and in what unit."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from unicodedata import normalize

from ..errors import AedstreamError

# For each role, the names that its column may have, in groups. An earlier group wins.
_NAMES = {
    "file": [
        {"filename", "file"},
        {"beginfile", "path", "filepath", "recording", "audio", "audiofile"},
        {"beginpath"},
    ],
    "onset": [
        {"onset", "start", "starttime"},
        {"begin", "begintime", "onsettime", "from"},
        {"time"},
    ],
    "offset": [{"offset", "end", "endtime"}, {"stop", "stoptime", "offsettime", "to"}],
    "length": [{"duration", "length", "deltatime"}],
    "label": [
        {"eventlabel", "label"},
        {"annotation", "species", "class"},
        {"event", "sound", "category"},
        {"commonname"},
        {"scientificname", "speciescode"},
    ],
    "within_file": [{"fileoffset"}],
    "view": [{"view"}],
    "segment": [{"segmentid"}],
}
# Raven's own columns, its measurements, which have units, and a detector's scores.
_NEVER_A_LABEL = re.compile(
    r"selection|channel|confidence|score|(begin|end) ?(file|path|date|clock|hour|sample).*"
    r"|.*\((s|hz|db[^)]*|u|bits|frames|samples)\)|(low|high)\W*freq\W*hz\W*",
    re.IGNORECASE,
)
# Only in brackets is "min" a unit rather than a minimum.
_UNITS_S = {
    re.compile(r"[\W_](s|secs?|seconds)\W*$", re.IGNORECASE): 1.0,
    re.compile(r"[\W_](ms|msecs?|millis(econds)?)\W*$", re.IGNORECASE): 0.001,
    re.compile(r"[(\[](mins?|minutes)[)\]]$", re.IGNORECASE): 60.0,
}
_DATA_TYPE = re.compile(
    r"[(\[](str(ing)?|text|double|float|(h+:)?mm:ss[.\w]*)[)\]]$", re.IGNORECASE
)
# No name that matters is longer, and the patterns are slow on a long one.
_MAX_NAME_CHARS = 200
# As many as fit in a message.
_MAX_CHOICES = 20


class NotLabelsError(AedstreamError):
    """The file does not look like a table of events at all."""


class Column(NamedTuple):
    place: int
    unit_s: float = 1.0


class _Heading(NamedTuple):
    name: str
    unit_s: float


def _heading(cell: str) -> _Heading:
    """Case, spacing, quotes and a data type do not matter."""
    text = _DATA_TYPE.sub("", normalize("NFC", cell[:_MAX_NAME_CHARS]))
    unit_s = 1.0
    for pattern, seconds in _UNITS_S.items():
        if pattern.search(text):
            text = pattern.sub("", text)
            unit_s = seconds
            break
    return _Heading(re.sub(r"[\W_]", "", text).casefold(), unit_s)


def _places(headings: Sequence[_Heading], groups: Sequence[set[str]]) -> list[int]:
    """Of the same time in several units, take the seconds."""
    for group in groups:
        found = [place for place, heading in enumerate(headings) if heading.name in group]
        if found:
            in_seconds = [place for place in found if headings[place].unit_s == 1]
            return in_seconds or found
    return []


def _could_be_label(cell: str) -> bool:
    return bool(_heading(cell).name) and not _NEVER_A_LABEL.fullmatch(cell[:_MAX_NAME_CHARS])


def _label_place(
    where: str, cells: Sequence[str], places: Mapping[str, list[int]], label_column: str | None
) -> int:
    """places has the columns whose names suit each role."""
    taken = set()
    for role in places.keys() - {"label"}:
        taken.update(places[role])
    spare = [
        place for place, cell in enumerate(cells) if place not in taken and _could_be_label(cell)
    ]
    found = places["label"]
    if label_column:
        wanted = _heading(label_column).name
        found = [place for place, cell in enumerate(cells) if _heading(cell).name == wanted]
    elif places["view"] and not found:  # in Raven, people name the column themselves
        found = spare
    if len(found) != 1:
        listed = ", ".join(cells[place] for place in spare[:_MAX_CHOICES])
        raise AedstreamError(
            f"{where}: which column holds the label? "
            f"Pass --label-column with {listed or 'a column that you add'}"
        )
    return found[0]


def find_columns(where: str, cells: Sequence[str], label_column: str | None) -> dict[str, Column]:
    """Return each role's column, or nothing if the cells are not a header."""
    headings = [_heading(cell) for cell in cells]
    names = [heading.name for heading in headings]
    places = {role: _places(headings, groups) for role, groups in _NAMES.items()}
    if not places["onset"] or not (places["offset"] or places["length"]):
        return {}
    if "positivelabels" in names or (places["segment"] and "present" in names):
        raise NotLabelsError(
            f"{where}: these labels are for whole clips or frames; give AudioSet's strong labels"
        )
    places["label"] = [_label_place(where, cells, places, label_column)]
    columns = {}
    for role, found in places.items():
        if len(found) > 1:
            raise AedstreamError(f"{where}: several columns could be the {role}; rename the others")
        if found:
            columns[role] = Column(found[0], headings[found[0]].unit_s)
    return columns
