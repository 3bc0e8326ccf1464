"""Turns what each pattern has found into the starts and ends of labels. Times are in frames."""

from typing import Any, NamedTuple

import numpy as np

from ...kernels.cache import inline_kernel, lean_kernel

# What a pattern has found. It holds until it expires, unless the pattern prolongs it.
FINDING = np.dtype(
    [("is_open", np.bool_), ("onset", np.int64), ("offset", np.int64), ("expires", np.int64)]
)
# One label's latest event.
TRACK = np.dtype([("is_open", np.bool_), ("onset", np.int64), ("offset", np.int64)])


class Reporting(NamedTuple):
    """labels holds the model's index of each label that is reported, and gap_frames its merge gap.

    raises (label, finding) says which findings raise it. findings (stream, finding) and tracks
    (stream, label) are carried forward.
    """

    labels: np.ndarray
    gap_frames: np.ndarray
    raises: np.ndarray
    findings: np.ndarray
    tracks: np.ndarray


@inline_kernel
def holds(finding: Any, now: int) -> bool:
    return finding.is_open or finding.expires >= now


@lean_kernel
def prolong(finding: Any, onset: int, offset: int, expires: int, now: int) -> None:
    """Start a finding at onset, or go on with one that holds."""
    if not holds(finding, now):
        finding.onset = max(onset, finding.offset)
    finding.offset = max(offset, finding.offset, finding.onset + 1)
    finding.expires = expires


@inline_kernel
def update_track(reporting: Reporting, stream: int, label: int, now: int) -> bool:
    """Return whether the label's event started or ended."""
    findings = reporting.findings
    track = reporting.tracks[stream, label]
    is_found = False
    onset = now
    offset = 0
    for number in range(findings.shape[1]):
        if reporting.raises[label, number]:
            finding = findings[stream, number]
            offset = max(offset, finding.offset)
            if finding.is_open:
                is_found = True
                onset = min(onset, finding.onset)
    was_open = track.is_open
    if is_found and not was_open:
        track.is_open = True
        track.onset = max(onset, track.offset)
    if track.is_open:
        track.offset = max(offset, track.onset + 1) if offset else track.offset
        track.is_open = is_found or now - track.offset < reporting.gap_frames[label]
    return track.is_open != was_open
