"""What stands in for private text and secrets in reports: keyed digests, and masks.

A short text, such as an OTP, is found from its plain SHA-256 by trying every value, so digests are keyed. The
keyed digest is the HMAC of the plain one, so what was stored without a key can be given one without its text.
"""

import base64
import hashlib
import hmac
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from html.entities import codepoint2name

import msgspec

from voice_eval_pipeline.errors import InvalidInput

KEY_VARIABLE = "VOICE_EVAL_DIGEST_KEY"
NO_KEY = "off"
MIN_KEY_CHARACTERS = 16
MIN_DISTINCT_KEY_CHARACTERS = 6
# A shorter part of a secret would also match ordinary words.
MIN_SECRET_PART = 6
MASK = "…"

# Whatever may be a phone number: ten digits or more, in one, two or three groups.
_LONG_NUMBER = re.compile(
    r"(?:\+\d{1,3}[ _.-])?\+?(?:\d{10,}|\d{5,}[ _.-]\d{5,}|\d{2,}[ _.-]\d{3,4}[ _.-]\d{4,})"
)
# Only what can hardly be anything else: an Indian number, or any other with its plus sign.
_PHONE_NUMBER = re.compile(r"(?<!\d)(?:(?:\+?91[ _-]?|0)?[6-9]\d{4}[ -]?\d{5}|0[1-9]\d{9}|\+\d{10,14})(?!\d)")
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
_URL = re.compile(r"(?P<scheme>\w+://|\bsips?:)(?P<user>[^\s/@]*@)?(?P<host>[^\s/?#;]*)(?P<rest>\S*)")
_URL_PART = re.compile(r"[^/?#;&=]+")
# A token may look like anything, so a part of a path is shown only if it is made of these.
_ROUTE = re.compile(
    r"(?i)(?:(?:v\d{1,2}|alpha|beta|api|ws|websocket|socket|stream|streaming|media|audio|voice|speech|call"
    r"|agent|bot|assistant|chat|completion|listen|speak|realtime|connect|answer|inbound|incoming|webhook|openai"
    r"|twilio|exotel|plivo|dev|test|staging|preview|prod|production)s?[_.-]?)+"
)

_folder_key: Callable[[], str] = str


def use_folder_key(read: Callable[[], str]) -> None:
    """Says how to get the data folder's key, which serves while the environment names none."""
    global _folder_key
    _folder_key = read
    # A bad key is refused now, before any money is spent.
    _stated_key(os.environ.get(KEY_VARIABLE, ""))


def digest(*parts: object) -> str:
    """A digest of any plain data, for telling later whether it has changed. It has no key."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


def keyed_text(sha256: str, key_id: str = "") -> tuple[str, str]:
    """A text's digest under a key, and that key's id. One that already has a key keeps it."""
    if key_id:
        return sha256, key_id
    if sha256.startswith("hmac-"):
        key_id, _, sha256 = sha256.removeprefix("hmac-").partition(":")
        return sha256, key_id
    return signed(sha256, current_key())


def current_key() -> str:
    return _stated_key(os.environ.get(KEY_VARIABLE, "")) or _folder_key()


# Scripted replies repeat, and then share one digest in memory.
@lru_cache(maxsize=256)
def signed(sha256: str, key: str) -> tuple[str, str]:
    """A plain digest under this key, and the key's id."""
    return (sha256, "") if key in ("", NO_KEY) else (_sign(key, sha256), _key_id(key))


def keyed(plain: str) -> str:
    """The same as one string, `hmac-<key id>:<digest>`, for a fingerprint."""
    sha256, key_id = keyed_text(plain)
    return f"hmac-{key_id}:{sha256}" if key_id else sha256


@lru_cache(maxsize=8)
def _stated_key(typed: str) -> str:
    # A secret that was pasted, or read from a file, often ends in a line break.
    key = typed.strip()
    if key.lower() == NO_KEY:
        return NO_KEY
    if key and (len(key) < MIN_KEY_CHARACTERS or len(set(key)) < MIN_DISTINCT_KEY_CHARACTERS):
        raise InvalidInput(
            KEY_VARIABLE,
            f"could be guessed; set a random secret of at least {MIN_KEY_CHARACTERS} characters, such as the "
            "output of `openssl rand -hex 32`, or unset it to use the data folder's own key",
        )
    return key


@lru_cache(maxsize=8)
def _key_id(key: str) -> str:
    return _sign(key, "key id")[:8]


def _sign(key: str, message: str) -> str:
    signer = _signer(key).copy()
    signer.update(message.encode())
    return signer.hexdigest()


@lru_cache(maxsize=8)
def _signer(key: str) -> hmac.HMAC:
    """Copying one is several times as quick as setting one up."""
    return hmac.new(os.fsencode(key), digestmod="sha256")


def masked_urls(text: str) -> str:
    """Each address in the text, without its user and the parts of its path and query that may be a token."""

    def masked(url: re.Match[str]) -> str:
        rest = _URL_PART.sub(lambda part: part[0] if _ROUTE.fullmatch(part[0]) else MASK, url["rest"])
        return url["scheme"] + (f"{MASK}@" if url["user"] else "") + url["host"] + rest

    return _URL.sub(masked, text) if ":" in text else text


def masked_numbers(name: str) -> str:
    """A file's name with a short digest in place of each phone number, so that names stay distinct."""

    def masked(number: re.Match[str]) -> str:
        # In letters, so that it is not taken for a number in its turn.
        return f"[{keyed_text(digest(number[0]))[0][:12].translate(_AS_LETTERS)}]"

    return _LONG_NUMBER.sub(masked, name)


def last_digits_only(name: str) -> str:
    """Hides all but the last four digits of each phone number. It needs no key, so all machines agree."""
    return _PHONE_NUMBER.sub(lambda number: "x" * 6 + number[0][-4:], name)


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """Takes secrets out of a server's reply, also where it escaped them or wrote them in Base64.

    A URL among the secrets stands for those of its parts that `masked_urls` hides.
    """
    for form in sorted({form for secret in secrets for form in _forms(secret)}, key=len, reverse=True):
        text = re.sub("".join(map(_escapes, form)), "[key]", text)
    return text


def _forms(secret: str) -> Iterator[str]:
    if url := _URL.fullmatch(secret):
        parts = [part for part in _URL_PART.findall(url["rest"]) if not _ROUTE.fullmatch(part)]
    else:
        # Credentials are often `user:password`, and a header is often `Bearer token`.
        parts = re.split(r"[:\s]", secret)
        yield from filter(None, [secret])
    for part in (part for part in (secret, *parts) if len(part) >= MIN_SECRET_PART):
        yield from () if url and part == secret else (part,)
        # Its Base64 depends on how many bytes come before it. The ends are shared with its neighbours.
        for before, skipped in enumerate((0, 2, 3)):
            data = bytes(before) + os.fsencode(part)
            yield base64.b64encode(data).decode()[skipped : len(data) * 4 // 3]


def _escapes(character: str) -> str:
    """A pattern for the character as it is, and as a URL, JSON or HTML may write it."""
    if character.isascii() and character.isalnum():
        return character
    code, percent = ord(character), "".join(f"%(?:25)*{byte:02x}" for byte in os.fsencode(character))
    name = codepoint2name.get(code, "apos")
    spellings = [percent, rf"\\u{code:04x}", f"&#0*{code};", f"&#x0*{code:x};", f"&{name};"]
    plain = character + {" ": "+", "+": "- ", "/": "_"}.get(character, "")
    return rf"(?:(?i:{'|'.join(spellings)})|\\?[{re.escape(plain)}])"
