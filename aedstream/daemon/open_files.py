"""The limit on open files, which is often 1,024 or less: too few for a daemon's most sources."""

import resource

# A camera over UDP takes five. macOS refuses a higher limit than this.
_WANTED_FILES = 10_240


def allow_many_open_files() -> None:
    """Raise this process's limit, as far as it may."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(hard, _WANTED_FILES)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
