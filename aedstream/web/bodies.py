"""What the API's POST requests hold."""

from typing import Annotated, Literal, TypeVar

import msgspec
from aiohttp import web

from ..errors import AedstreamError
from ..settings_file import Settings

# A daemon with a store always has this much audio in memory.
_MAX_EXAMPLE_S = 10.0
Body = TypeVar("Body", bound=Settings)


class VerdictBody(Settings, frozen=True, kw_only=True):
    verdict: Literal["right", "wrong"] | None
    label: str | None = None


class ExampleBody(Settings, frozen=True, kw_only=True):
    source: str
    label: str
    seconds: Annotated[float, msgspec.Meta(ge=0.5, le=_MAX_EXAMPLE_S)] = 5


class TrainBody(Settings, frozen=True, kw_only=True):
    """With model, from GET api/training, nothing happens unless that is still listening."""

    model: str | None = None


class UndoBody(Settings, frozen=True, kw_only=True):
    model: str


async def read_body(request: web.Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise AedstreamError(f"the request is not valid: {error}") from None
