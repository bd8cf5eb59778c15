"""Recognises URLs, and hides their credentials."""

from __future__ import annotations

import re
from urllib.parse import unquote

HUB = "hf://datasets/"

_URL = re.compile(r"(?:\w+::)*[A-Za-z][A-Za-z0-9+._-]+://")
# What comes before the `@` in these Azure URLs is the container.
_USER = re.compile(
    r"(?<=://)(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)(?<!\baz://)[^/\s]*@"
)
# A password may hold a slash that its owner did not escape. A port is all digits.
_USER_WITH_SLASH = re.compile(r"(?<=://)[^/@:\[\s]*:(?!\d*/|:)[^@\s]*@")
# In a message, a colon and a space end the URL. A lone `?` in a pattern starts no query.
_QUERY = re.compile(r"(://[^?]*\?)(?!\*\*\*)(\S*=\S*?|[^\s./]{8,}?)(?=:?(?:\s|$))")
_HTTP = re.compile(r"https?://", re.IGNORECASE)
_SHORTEST_SECRET = 6


def is_url(location: object) -> bool:
    """Whether this is text such as `s3://bucket/key` or `simplecache::https://host/file`."""
    return isinstance(location, str) and "://" in location and _URL.match(location) is not None


def is_http(url: str) -> bool:
    return _HTTP.match(url) is not None


def is_hub(url: str) -> bool:
    return url.startswith(HUB)


def is_url_pattern(url: str) -> bool:
    """Whether a URL has wildcards. Over HTTP, `?` starts the query and is none."""
    path = url.partition("://")[2].partition("/")[2]
    return bool(re.search(r"[*?\[]", path.partition("?")[0] if is_http(url) else path))


def redact(text: str) -> str:
    """Text in which URLs show no user, password or query, where signatures and tokens travel."""
    if "://" not in text:
        return text
    return _QUERY.sub(r"\1***", _USER.sub("***@", _USER_WITH_SLASH.sub("***@", text)))


def scrub(message: str, url: str) -> str:
    """Another library's message about a URL, less the secrets that it may quote on their own."""
    users = _USER_WITH_SLASH.findall(url) + _USER.findall(url)
    secrets = [part for user in users for part in user[:-1].split(":", 1)]
    secrets += [part for _, query in _QUERY.findall(url) for part in re.split("[&=]", query)]
    message = redact(message)
    for secret in sorted({*secrets, *map(unquote, secrets)}, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            message = message.replace(secret, "***")
    return message
