"""Sends one sentence to one service through Apprise, and never repeats any part of its URL."""

import logging
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, PersistentStoreMode
from apprise.attachment.memory import AttachMemory

from ...errors import AedstreamError
from ..http import Failure, failure_for

_TITLE = "aedstream"
_AUDIO_TYPE = "audio/x-wav"
# Apprise's type of notification only picks an icon or a colour. Priority is an option in the URL.
_PRIORITY_OPTIONS = ("priority", "urgency", "level")
# A warning takes the first of these that its service knows. "emergency" comes late, because
# Pushover's rings until it is acknowledged, and so would every repeat.
_HIGH_PRIORITIES = ("max", "critical", "urgent", "high", "time_sensitive", "emergency", "P1")
# Apprise would take this server's name for a topic on the public ntfy.sh.
_NTFY_WITHOUT_TOPIC = re.compile(
    r"ntfys?://([^/?]*@)?[^/?@]*[.:][^/?@]*/*(\?(?!(.*&)?to=).*)?", re.IGNORECASE
)
# These log URLs and servers' answers.
_TALKATIVE_LOGGERS = ("apprise", "oauthlib", "requests_oauthlib", "urllib3")


class Service:
    """Only one thread at a time may send. name says which of the user's URLs an error is about."""

    def __init__(self, url: str, name: str, *, is_urgent: bool = False) -> None:
        for logger in _TALKATIVE_LOGGERS:
            logging.getLogger(logger).propagate = False
        url = url.strip()
        plugin = _open(url, name)
        if is_urgent:
            plugin = _open(_with_high_priority(url, plugin), name)
        self.shown = str(plugin.service_name)
        accepted_types = getattr(plugin, "attach_supported_mime_type", "")
        self.takes_audio = plugin.attachment_support and bool(re.match(accepted_types, _AUDIO_TYPE))
        self._type = NotifyType.WARNING if is_urgent else NotifyType.INFO
        self._apprise = Apprise(plugin, asset=plugin.asset)

    def send(self, sentence: str, wav: bytes | None = None) -> Failure | None:
        """Apprise escapes the sentence for a service that reads HTML or Markdown."""
        audio = AttachMemory(wav, name="sound.wav", mimetype=_AUDIO_TYPE) if wav else None
        with self._apprise.notify(
            sentence,
            title=_TITLE,
            notify_type=self._type,
            body_format=NotifyFormat.TEXT,
            attach=audio,
        ) as result:
            if result:
                return None
            return _failure_in(" ".join(entry.message for entry in result.logs()))


def _open(url: str, name: str) -> NotifyBase:
    if _NTFY_WITHOUT_TOPIC.fullmatch(url):
        raise AedstreamError(f"{name}: the URL names an ntfy server but no topic; add /TOPIC")
    asset = AppriseAsset(
        app_id=_TITLE,
        image_url_mask="",
        image_url_logo="",
        image_path_mask=False,
        storage_mode=PersistentStoreMode.MEMORY,
        pgp_autogen=False,
        pem_autogen=False,
        interpret_emojis=False,
        # Either of these would send on a shared pool of threads, where a warning could queue.
        async_mode=False,
        service_timeout=0,
    )
    plugin = Apprise.instantiate(url, asset=asset) if url.isprintable() else None
    if plugin is None:
        raise AedstreamError(
            f"{name}: Apprise cannot use this URL; compare it with its service's form in "
            "docs/notifications.md, and percent-encode any / ? # or @ in a password"
        )
    return plugin


def _with_high_priority(url: str, plugin: NotifyBase) -> str:
    """Of two values for an option, Apprise takes the last."""
    current = parse_qs(plugin.url().partition("?")[2])
    for option in _PRIORITY_OPTIONS:
        values: Any = plugin.template_args.get(option, {}).get("values")
        if not values or current.get(option) == ["emergency"]:
            continue
        choices = list(values.values() if isinstance(values, Mapping) else values)
        high = next((word for word in _HIGH_PRIORITIES if word in choices), max(choices))
        separator = "&" if "?" in url else "?"
        return f"{url}{separator}{option}={high}"
    return url


def _failure_in(logged: str) -> Failure:
    """Take only a status code from what Apprise logged, since the rest may quote the URL."""
    status = re.search(r"error=([3-5]\d\d)", logged)
    if status:
        return failure_for(int(status[1]))
    if "connection error" in logged.casefold():
        return Failure("outage", "it could not be reached")
    return Failure("outage", "it did not take the message")
