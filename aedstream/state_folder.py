"""Where aedstream remembers things between runs, apart from a store."""

import os
from pathlib import Path


def state_folder() -> Path:
    state_home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state_home, "aedstream")
