"""Takes passwords and tokens out of text on its way to a person or a log.

A mistyped URL holds the same secrets as a right one, so this goes by what a word looks like.
"""

import os
import re
import sys

HIDDEN = "<hidden address>"
_MISTYPED_SCHEME = re.compile(
    r"\b(rtsp|rtmp|http|mqtt|ntfy|tgram|pover|gotify|mailto)s?(:[/\\]|;?//)", re.IGNORECASE
)
# Any other scheme may be a notification service's, which has a token or a topic for its host.
_SCHEME_WITH_HOST = re.compile(
    r"((rtsp|rtmp|http|mqtt|ws|ftp)s?|tcp|udp|rtp|srt)://", re.IGNORECASE
)
# A URL that has lost a slash, as it does when it is taken for a path.
_ONE_SLASH = re.compile(r"[a-z]\w+(:/|;//).", re.IGNORECASE)
_LOCAL_SCHEMES = ("ipc://", "inproc://")
_HOST_AND_PATH = re.compile(r"(\A|/)(\d+\.\d+\.\d+\.\d+(:\d+)?|[\w.-]+:(80|\d{3,5}))[/?].")
_SECRET_SETTING = re.compile(r"(pass|passwd|password|pwd|token)=|\?\w+=", re.IGNORECASE)
# A file that is missing can be told from USER:PASSWORD@HOST only by how it ends.
_FILE_AFTER_AT_SIGN = re.compile(
    r"[^/:?#]*\.(aac|aed|aiff?|[ct]sv|flac|jsonl?|m4a|mk[av]|mp[34]|ogg|opus|pdf|png|svg|toml|txt"
    r"|wav|webm)",
    re.IGNORECASE,
)
# With an @ in the rest, what looks like the host could be part of a password.
_CLEAR_URL = re.compile(
    r"(?P<scheme>[a-zA-Z][\w+.-]*://)(?P<login>[^/?#]*@)?"
    r"(?P<host>([\w.*-]*|\[[\w:.%]*\])(:\d+|:\*)?)(?P<rest>[/?#][^@]*)?"
)
_LOGIN_WITH_SPACES = re.compile(r"(?<=:/)/?[\w.%-]+:(?!\d+\b|\*)[^\s@]+( [^\s@]+){1,5}@")
_OPENING_MARKS = "'\"`(["
_CLOSING_MARKS = "'\"`):;,."


def has_scheme(text: str) -> bool:
    """Whether it begins like a URL somewhere, even a mistyped one, and is no file's name."""
    found = "://" in text or _MISTYPED_SCHEME.search(text)
    return bool(found) and not os.path.lexists(text)


def looks_like_address(text: str) -> bool:
    """Whether it may be a URL, even one without its scheme, and is no file's name."""
    if has_scheme(text):
        return True
    folder, name = os.path.split(text)
    unknown_part = name if os.path.isdir(folder) else text.strip()
    login, _, host = unknown_part.rpartition("@")
    has_login = ":" in login and not _FILE_AFTER_AT_SIGN.fullmatch(host)
    has_token = _HOST_AND_PATH.search(unknown_part) or _SECRET_SETTING.search(unknown_part)
    return bool(has_login or has_token or _ONE_SLASH.match(text)) and not os.path.lexists(text)


def hide_secrets(text: str) -> str:
    """Cut each address in the text down to its scheme, host and port, or hide it whole."""
    # Only the command line says for certain where an address with spaces in it ends.
    for argument in sys.argv[1:]:
        if " " in argument and looks_like_address(argument):
            value = re.sub(r"\A--[\w-]+=", "", argument).strip()
            for spelling in (value, repr(value)[1:-1], os.path.normpath(value)):
                text = text.replace(spelling, _shorten(value))
    text = _LOGIN_WITH_SPACES.sub("/login@", text)
    return re.sub(r"\S+", _hide_word, text)


def _hide_word(match: re.Match[str]) -> str:
    word = match[0]
    bare = word.lstrip(_OPENING_MARKS).rstrip(_CLOSING_MARKS)
    if not any(mark in bare for mark in ":=/") or not looks_like_address(bare):
        return word
    return word.replace(bare, _shorten(bare))


def _shorten(address: str) -> str:
    if address.startswith(_LOCAL_SCHEMES):
        return address
    url = _CLEAR_URL.fullmatch(address)
    if not url:
        return HIDDEN
    if not _SCHEME_WITH_HOST.fullmatch(url["scheme"]):
        return url["scheme"]
    if not url["login"] and url["rest"] == "/":
        return address
    return url["scheme"] + url["host"]
