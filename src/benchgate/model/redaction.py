"""Taking tokens, drivers' secrets and local folders out of text that others will read."""

import re
from binascii import b2a_base64
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

MASK = "***"
TOKEN_PREFIX = "bg_"
TOKEN_LENGTH = 46

_TOKEN_SHAPE = re.compile(TOKEN_PREFIX + r"[A-Za-z0-9_-]{36,}")
"""A token that has lost its last few characters counts too, since they could be guessed."""
_RANDOM_CASE = re.compile(r"[a-z0-9][A-Z]")

_FOLDER_NAME = r"""(?:[^/\\'"():,\n]++|\([^/\\()\n]*+\)|(?<=\w)'(?=\w))++"""
_FOLDERS = re.compile(rf"(?<![\w/\\])(?:[A-Za-z]:)?[/\\]++(?:{_FOLDER_NAME}[/\\]++)++")

_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
_BASE64 = "[A-Za-z0-9+/_-]"
_MIN_PART = 4
"""A shorter part of a secret would be found all over innocent text."""


def tokens_in(text: str) -> Iterator[str]:
    """Whatever looks like a token, a sign-in code or a console's cookie, of any lab."""
    return (found[0] for found in _TOKEN_SHAPE.finditer(text) if _is_random(found[0]))


def without_tokens(text: str) -> str:
    """The text with each token masked. The text may be JSON, and then it stays JSON."""
    if TOKEN_PREFIX not in text:
        return text
    masked = TOKEN_PREFIX + MASK  # In JSON, the prefix's first letter could be part of an escape.
    return _TOKEN_SHAPE.sub(lambda found: masked if _is_random(found[0]) else found[0], text)


def json_without_tokens(value: Any) -> Any:
    """A JSON value with each token masked."""
    try:
        encoded = msgspec.json.encode(value)
    except UnicodeEncodeError:  # Such a value cannot be sent to anyone.
        return value
    if TOKEN_PREFIX.encode() not in encoded:
        return value
    return msgspec.json.decode(without_tokens(encoded.decode()))


def _is_random(word: str) -> bool:
    """A name such as `bg_subtracted_..._wellA1` has one capital in mid-word. A token has ten."""
    first = _RANDOM_CASE.search(word)
    return bool(first and _RANDOM_CASE.search(word, first.end()))


def without_folders(text: str) -> str:
    """The text with each absolute path cut down to its last name, for an agent to read."""
    return _FOLDERS.sub("", text)


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """The text with each secret masked, whether it is plain, escaped, URL-encoded or in base64."""
    for literal, pattern in _patterns(tuple(secrets)):
        if literal in text:
            text = re.sub(pattern, MASK, text)
    return text


@lru_cache(maxsize=256)
def _patterns(secrets: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each pattern comes with some text that all of its matches have, which is quicker to find."""
    whole = {secret.strip() for secret in secrets} - {""}
    # A log is written by the line, so each line of a key file has to be recognised alone.
    lines = {line.strip() for secret in whole for line in secret.splitlines()}
    parts = whole | {line for line in lines if len(line) >= _MIN_PART}
    patterns = [pattern for secret in sorted(whole) for pattern in _in_base64(secret)]
    for part in sorted(parts, key=lambda part: (-len(part), part)):  # One may contain another.
        literal = max(re.findall(r"[A-Za-z0-9]*", part), key=len)
        patterns.append((literal, "".join(map(_spellings, part))))
    return patterns


def _spellings(character: str) -> str:
    """A pattern for a character as URLs, Python, JSON and HTML write it, even several at once."""
    if character.isascii() and character.isalnum():
        return character
    octets = character.encode(errors="surrogateescape")
    units = character.encode("utf-16-be", errors="surrogatepass").hex(" ", 2).split()
    point, backslash = ord(character), r"\\{1,4}"
    spellings = [
        "".join(f"(?:%(?:25)?|{backslash}x){octet:02x}" for octet in octets),
        "".join(f"{backslash}u{unit}" for unit in units),
        f"{backslash}(?:x|U0*){point:02x}",
        f"&#(?:0*{point}|x0*{point:x});",
        *([f"&{_ENTITIES[character]};"] if character in _ENTITIES else []),
        *([backslash + _ESCAPES[character]] if character in _ESCAPES else []),
        *([r"\+"] if character == " " else []),
        rf"\\{{0,7}}{re.escape(character)}",
    ]
    return f"(?i:{'|'.join(spellings)})"


def _in_base64(secret: str) -> Iterator[tuple[str, str]]:
    """How a secret is encoded depends on the length of what precedes it, such as a user's name."""
    octets = secret.encode(errors="surrogateescape")
    for before in range(3):
        encoded = b2a_base64(bytes(before) + octets).decode()
        # The character at each end also has bits of the secret's neighbours.
        own = encoded[(8 * before + 5) // 6 : 8 * (before + len(octets)) // 6]
        if len(own) >= _MIN_PART:
            middle = "".join(
                {"+": "(?:[+-]|%2[Bb])", "/": "(?:[/_]|%2[Ff])"}.get(c, c) for c in own
            )
            literal = max(re.split(r"[+/]", own), key=len)
            yield literal, f"{_BASE64}?{middle}{_BASE64}?=*"
