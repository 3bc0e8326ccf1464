"""A small JSON file in the store, which holds one struct."""

import logging
from pathlib import Path
from typing import TypeVar

import msgspec

from ...safe_files import write_file
from ...store.lock import make_folder

log = logging.getLogger(__name__)
Saved = TypeVar("Saved", bound=msgspec.Struct)


def load(path: Path, kind: type[Saved]) -> Saved:
    """Without a file it has its defaults. One that is damaged, or of a later version, is kept."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return kind()
    except (msgspec.DecodeError, UnicodeError) as error:
        aside = path.replace(path.with_suffix(".unreadable"))
        log.warning("%s cannot be read (%s); it is now %s", path, error, aside.name)
        return kind()


def save(path: Path, content: msgspec.Struct) -> None:
    make_folder(path.parent)
    write_file(path, msgspec.json.encode(content))
