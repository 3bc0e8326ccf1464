"""Remembers which device an index or a part of a name first meant, from one run to the next."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Self

from ..errors import AedstreamError
from ..safe_files import write_file
from ..state_folder import state_folder
from .devices import Identity

_VERSION = 1


class PinnedDevice(str):
    """A `device` setting that must go on meaning the same device. owner says where it is set."""

    owner: str

    @classmethod
    def of(cls, wanted: str, owner: str) -> Self:
        pinned = cls(wanted)
        pinned.owner = owner
        return pinned

    @property
    def path(self) -> Path:
        """A file for each, so that daemons never write over one another's."""
        digest = hashlib.sha256(json.dumps([self.owner, self]).encode()).hexdigest()
        return state_folder() / "devices" / f"{digest[:16]}.json"

    def load(self) -> Identity | None:
        if not os.path.exists(self.path):
            return None
        try:
            saved = json.loads(self.path.read_bytes())
            if saved["v"] != _VERSION:
                raise ValueError(f"format {saved['v']}")
            return Identity(**saved["identity"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise AedstreamError(
                f"{self.path}: cannot read which device {self!r} means ({error}); delete the file"
            ) from None

    def save(self, identity: Identity) -> None:
        saved = {"v": _VERSION, "owner": self.owner, "device": self, "identity": asdict(identity)}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_file(self.path, json.dumps(saved).encode())
