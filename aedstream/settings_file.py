"""Reads TOML into typed settings. Unknown settings are errors."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from .errors import AedstreamError
from .redaction import has_scheme

_MAX_BYTES = 1 << 20
Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


Kind = TypeVar("Kind", bound=Settings)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise AedstreamError(f"{path}: settings may take {_MAX_BYTES >> 20} MB; check the path")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise AedstreamError(f"{path}: {error.strerror}; check the path") from None
    except (ValueError, RecursionError) as error:
        reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        raise AedstreamError(f"{path}: not valid TOML: {reason}") from None


def read_secret(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.readline(4096).rstrip("\r\n")
    except (OSError, UnicodeError):
        raise AedstreamError(f"{path}: cannot read a secret from it; check the path") from None


def convert(
    values: Mapping[str, Any], kind: type[Kind], origin: object, folder: Path = Path()
) -> Kind:
    """origin names where the values came from, and paths are relative to folder."""

    def to_path(_kind: type, text: Any) -> Path:
        if not isinstance(text, str) or not text.strip() or "\0" in text or len(text) > 4000:
            raise ValueError("Expected a path")
        if has_scheme(text):
            raise ValueError("Expected a path, not a URL")
        return folder / os.path.expanduser(text)

    try:
        return msgspec.convert(values, kind, dec_hook=to_path)
    except msgspec.ValidationError as error:
        reason = str(error).replace("Object contains unknown field", "unknown setting")
        raise AedstreamError(f"{origin}: {reason.replace('$.', '')}") from None
