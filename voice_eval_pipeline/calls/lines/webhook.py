"""Asks an agent's webhook where a call's stream is, as its carrier would."""

import asyncio
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import httpx
import msgspec

from voice_eval_pipeline.calls.lines.carriers import Carrier, plivo_format, with_query
from voice_eval_pipeline.calls.lines.line import CallDetails, refused
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.providers.http import HEADERS, error_reply
from voice_eval_pipeline.providers.transport import connection_faults, http_client
from voice_eval_pipeline.suite.agent import FORMATS

# Twilio's limits.
MAX_ANSWER_BYTES, MAX_SECONDS = 64 * 1024, 15
# What else a carrier may be told to do. No other name is quoted, since it may be private.
_VERBS = (
    "Say",
    "Speak",
    "Play",
    "Pause",
    "Wait",
    "Gather",
    "GetInput",
    "Dial",
    "Redirect",
    "Reject",
    "Hangup",
)


class _ExotelAnswer(msgspec.Struct):
    url: str


async def ask_webhook(carrier: Carrier, stream_hosts: Collection[str], timeout_seconds: float) -> CallDetails:
    """The call's details as the webhook answers them. Raises a Fault if it names no stream."""
    seconds = min(timeout_seconds, MAX_SECONDS)
    try:
        async with asyncio.timeout(seconds):
            answer = await _request(carrier)
    except TimeoutError:
        raise Fault(Kind.TIMEOUT, f"the agent's webhook did not answer within {seconds:g} s") from None
    except Fault as fault:
        if fault.kind is Kind.TRANSPORT:
            fault.message = f"at the agent's webhook, {fault.message}"
        raise
    if re.match(rb"(?i)\s*<(!doctype )?html", answer):
        raise _unusable("is a web page; check agent.answer_url, and whether a login stands before it")
    read = {"twilio": _read_twilio, "exotel": _read_exotel, "plivo": _read_plivo}[carrier.protocol]
    try:
        details = read(answer, carrier)
    except (ValueError, LookupError, expat.ExpatError, RecursionError):
        form = 'JSON with a "url"' if carrier.protocol == "exotel" else "well-formed XML"
        raise _unusable(f"is not {form}; check agent.answer_url and agent.protocol") from None
    webhook, stream = urlsplit(carrier.details.url), _stream_address(details.url)
    if (details.encoding, details.sample_rate) not in FORMATS[carrier.protocol]:
        raise _unusable(f"asks for audio that {carrier.protocol} does not stream")
    named = {webhook.hostname, *(urlsplit(f"//{host}").hostname for host in stream_hosts)}
    if details.token and stream.hostname not in named:
        why = "is on a host that the suite does not name; to trust it, add it to agent.stream_hosts"
    elif details.token and (webhook.scheme, stream.scheme) == ("https", "ws"):
        why = "is not encrypted"
    else:
        # A URL with a user of its own brings its own Authorization header.
        return replace(details, token=None) if stream.username else details
    carrier.notes.add(f"the webhook's stream was sent no credentials, since it {why}")
    return replace(details, token=None)


def _stream_address(url: str) -> SplitResult:
    # Reading a port that is no port raises ValueError.
    with suppress(ValueError):
        if (stream := urlsplit(url)).scheme in ("ws", "wss") and stream.hostname and stream.port != 0:
            return stream
    raise _unusable("names a stream that is no ws:// or wss:// address")


async def _request(carrier: Carrier) -> bytes:
    details = carrier.details
    form = {"From": details.caller_number, "To": details.called_number}
    query, method = details.parameters, "POST"
    if carrier.protocol == "twilio":
        form |= {"CallSid": carrier.call_id, "AccountSid": carrier.account, "ApiVersion": "2010-04-01"}
        form |= {
            "Caller": form["From"],
            "Called": form["To"],
            "Direction": "inbound",
            "CallStatus": "ringing",
        }
    elif carrier.protocol == "plivo":
        form |= {"CallUUID": carrier.call_id, "Direction": "inbound", "CallStatus": "ringing"}
        form |= {"Event": "StartApp"}
    else:
        form |= {"CallSid": carrier.call_id, "CallFrom": form["From"], "CallTo": form["To"]}
        query, method, form = query | form | {"Direction": "incoming"}, "GET", {}
    with connection_faults(sent=False):
        # The signature is of the URL as it is sent.
        url = str(httpx.URL(with_query(details.url, query)))
        headers = HEADERS | carrier.proof(url, form)
        headers |= {"content-type": "application/x-www-form-urlencoded"} if form else {}
        content, body = urlencode(form).encode() or None, b""
        async with (
            http_client(url) as client,
            client.stream(method, url, headers=list(headers.items()), content=content) as reply,
        ):
            async for chunk in reply.aiter_stream():
                if len(body := body + chunk) > MAX_ANSWER_BYTES:
                    break
    if not 200 <= reply.status < 300:
        fault = error_reply(reply.status, body, httpx.Headers(reply.headers).get("retry-after", ""))
        raise refused(fault, "answer_url", was_signed=bool(details.token))
    if len(body) > MAX_ANSWER_BYTES:
        raise _unusable(f"is longer than {MAX_ANSWER_BYTES // 1024} KiB")
    return body


def _read_twilio(answer: bytes, carrier: Carrier) -> CallDetails:
    stream = _find_stream(answer, "Connect/Stream", carrier)
    url, _, query = stream.get("url", "").strip().partition("?")
    if query:
        carrier.notes.add("Twilio takes no query in a stream's URL, so it was left out; use <Parameter>")
    parameters = {each.get("name", ""): each.get("value", "") for each in stream.iterfind("Parameter")}
    return replace(carrier.details, url=url, parameters=parameters)


def _read_exotel(answer: bytes, carrier: Carrier) -> CallDetails:
    url = msgspec.json.decode(answer, type=_ExotelAnswer).url.strip()
    parameters = dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))
    rate = parameters.pop("sample-rate", "8000")
    return replace(
        carrier.details, url=url, parameters=parameters, sample_rate=int(rate) if rate.isdecimal() else 0
    )


def _read_plivo(answer: bytes, carrier: Carrier) -> CallDetails:
    stream = _find_stream(answer, "Stream", carrier)
    if stream.get("bidirectional", "").lower() != "true":
        raise _unusable('asks for a stream that plays nothing; it needs bidirectional="true"')
    encoding, rate = plivo_format(stream.get("contentType", ""), None, ("linear16", 8000)) or ("linear16", 0)
    pairs = (pair.partition("=") for pair in stream.get("extraHeaders", "").split(";") if pair)
    return replace(
        carrier.details,
        url=(stream.text or "").strip(),
        parameters={name: value for name, _, value in pairs},
        encoding=encoding,
        sample_rate=rate,
    )


def _find_stream(answer: bytes, path: str, carrier: Carrier) -> Element:
    response = _parse_xml(answer)
    stream = response.find(path) if response.tag == "Response" else None
    others = []
    for verb in response:
        if verb.tag in ("Reject", "Hangup", "Redirect"):
            # The carrier goes no further.
            stream = None
        elif stream is not None and stream in verb.iter():
            break
        others += [f"<{verb.tag}>"] if verb.tag in _VERBS else []
    verbs = ", ".join(dict.fromkeys(others))
    if stream is None:
        wanted = re.sub(r"(\w+)/?", r"<\1>", f"Response/{path}")
        raise _unusable(f"leads to no {wanted}" + (f", but to {verbs}" if verbs else ""))
    if verbs:
        carrier.notes.add(f"the webhook's {verbs} before the stream was not played, and is in no timing")
    return stream


def _parse_xml(answer: bytes) -> Element:
    def refuse_doctype(*_: object) -> None:
        raise _unusable("has a DOCTYPE, whose entities are never expanded")

    tree, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.CharacterDataHandler = tree.data
    parser.Parse(answer.strip(), True)
    return tree.close()


def _unusable(why: str) -> Fault:
    return Fault(Kind.PROTOCOL, f"the answer of the agent's webhook {why}")
