"""One HTTP request to a URL that may hold secrets, and what its failure means."""

import base64
import urllib.request
from collections.abc import Mapping
from http import HTTPStatus
from http.client import HTTPException, RemoteDisconnected
from typing import Literal, NamedTuple
from urllib.error import HTTPError
from urllib.parse import unquote

from ..urls import parse_url, redact

# A receiver on a slow link has answered by then.
_TIMEOUT_S = 5.0


class Failure(NamedTuple):
    """A refusal is final. A crash may be due to this very post. Any other failure is an outage."""

    kind: Literal["refusal", "crash", "outage"]
    text: str


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the headers' secrets elsewhere, and lose the body."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Receiver:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        parts = parse_url(url, "http", "https")
        self.shown = redact(parts)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = dict(headers)
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def send(self, body: bytes | None) -> Failure | None:
        """POST the body, or GET without one."""
        request = urllib.request.Request(self._url, body, self._headers)
        try:
            with self._opener.open(request, timeout=_TIMEOUT_S):
                return None
        except HTTPError as error:
            error.close()
            return failure_for(error.code)
        except RemoteDisconnected:
            return Failure("crash", "it hung up without an answer")
        except OSError as error:
            return Failure("outage", str(getattr(error, "reason", error)))
        except (HTTPException, ValueError) as error:
            return Failure("outage", type(error).__name__)  # its text may quote the path


def failure_for(code: int) -> Failure:
    text = f"it answered {code}"
    if code == HTTPStatus.INTERNAL_SERVER_ERROR:
        return Failure("crash", text)
    is_busy = code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    if is_busy or code > HTTPStatus.INTERNAL_SERVER_ERROR:
        return Failure("outage", text)
    return Failure("refusal", text)
