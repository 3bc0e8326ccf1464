"""Where the page keeps what must outlast a restart."""

import hashlib
from pathlib import Path

from ..state_folder import state_folder
from .settings import Config


def page_folder(config: Config) -> Path | None:
    """The store, or else a folder for the page's address. It may not exist yet."""
    if config.store:
        return config.store.path
    if config.web:
        name = hashlib.sha256(config.web.address.encode()).hexdigest()[:12]
        return state_folder() / "pages" / name
    return None
