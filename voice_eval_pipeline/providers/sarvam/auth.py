"""The header that carries the key on every Sarvam call."""

from voice_eval_pipeline.providers.protocols import Link


def key_header(link: Link) -> dict[str, str]:
    return {"api-subscription-key": link.key or ""}
