"""What stands in for private text: its SHA-256 or, with a digest key, `hmac-<key id>:<HMAC of that>`.

A short text, such as an OTP, is found from its plain digest by trying every value. The keyed digest is made
from the plain one, so what was stored before the key was set can be brought under it without the text.
"""

import hashlib
import hmac
import os

import msgspec

KEY_VARIABLE = "VOICE_EVAL_DIGEST_KEY"


def digest(*parts: object) -> str:
    """Of any plain data, for telling later whether it has changed. It has no key."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


def text_digest(text: str) -> str:
    return keyed(hashlib.sha256(text.encode()).hexdigest())


def keyed(digest: str) -> str:
    """A digest that already has a key stays as it is."""
    # A secret that was pasted, or read from a file, often ends in a line break.
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not key or key_of(digest):
        return digest
    return f"hmac-{_sign(key, 'key id')[:8]}:{_sign(key, digest)}"


def key_of(digest: str) -> str:
    """Names the key without giving it away. Empty for a plain digest."""
    return digest.rpartition(":")[0]


def current_key() -> str:
    return key_of(keyed(""))


def differ(one: str, other: str) -> bool | None:
    """Whether two digests are of different texts; None when their keys do not let that be told."""
    if key_of(one) != key_of(other):
        one, other = keyed(one), keyed(other)
    return one != other if key_of(one) == key_of(other) else None


def _sign(key: str, message: str) -> str:
    return hmac.new(os.fsencode(key), message.encode(), "sha256").hexdigest()
