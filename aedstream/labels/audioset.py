"""The names in AudioSet's strong labels: segment ids for clips, and machine ids for labels.

The format is at https://research.google.com/audioset/download_strong.html.
"""

import re

# A YouTube id, and where in that video the clip starts.
SEGMENT_ID = re.compile(r"(?P<video>[\w-]{11})_(?P<start_ms>\d{1,9})", re.ASCII)
MACHINE_ID = re.compile(r"/[gmt]/\w+")
NAMES_FILE = "mid_to_display_name.tsv"
CLIP_S = 10


def clip_stems(segment_id: str) -> list[str]:
    """AudioSet comes without audio, so each downloader names the clips in its own way."""
    parts = SEGMENT_ID.fullmatch(segment_id)
    if not parts:
        return []
    start_ms = int(parts["start_ms"])
    start_s = start_ms / 1000
    end_s = start_s + CLIP_S
    endings = [f"_{start_ms}", f"_{start_ms}_{start_ms + 1000 * CLIP_S}"]
    endings += [f"_{start_s:.{digits}f}_{end_s:.{digits}f}" for digits in (0, 1, 3)]
    endings += [f"_{start_s:.0f}", ""]
    return [f"{prefix}{parts['video']}{ending}" for ending in endings for prefix in ("", "Y")]


def is_named_for_video(stem: str, segment_id: str) -> bool:
    """Such a file may hold the whole video instead of the clip."""
    video = segment_id.rpartition("_")[0]
    return stem in (video, f"Y{video}")


def parse_names(text: str) -> dict[str, str]:
    """Each machine id's display name, from the text of NAMES_FILE."""
    names = {}
    for line in text.splitlines():
        machine_id, _, name = line.partition("\t")
        if name.strip():
            names[machine_id.strip()] = name.strip()
    return names
