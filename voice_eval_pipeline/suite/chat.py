"""The suite's `agent` with `protocol: chat`: the team's own text backend."""

import json
import os
import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from voice_eval_pipeline.fields import (
    Address,
    Amount,
    Hidden,
    Json,
    Masked,
    Parameters,
    Private,
    Public,
    Secret,
    Section,
    Unsent,
    check_url,
    json_text,
)
from voice_eval_pipeline.providers.stages import StagePrice


class TurnPrice(StagePrice):
    per_turn: Public[Amount]


JsonPath = Annotated[str, Field(pattern=r"^[^.\s]+(\.[^.\s]+)*$", max_length=200)]


class ChatSettings(Section):
    """The team's own text backend, which is posted each turn as JSON."""

    protocol: Public[Literal["chat"]]
    url: Masked[Address] = Field(description="Where each turn is posted.")
    price: Unsent[TurnPrice] = Field(description="What one turn costs, or `free`.")
    headers: Hidden[Parameters] = Field({}, description="Sent with each request.")
    parameters: Private[Parameters] = Field({}, description="Each is filled in for `{<its name>}`.")
    request: Private[Annotated[dict[str, Json], json_text(sort_keys=False)]] = Field(
        description="What is posted. `{text}`, `{messages}`, `{call_id}` and `{language}` are filled in."
    )
    reply: Public[JsonPath] = Field(description="The dotted path to the reply's text, such as out.0.text.")
    tool_calls: Public[JsonPath | None] = Field(
        None, description="The dotted path to its list of tool calls."
    )

    @property
    def address(self) -> str:
        """The URL, from the environment if need be. Empty if its variable is not set."""
        return os.environ.get(self.url.env, "").strip() if isinstance(self.url, Secret) else self.url or ""

    def implied(self) -> object:
        return self.address if isinstance(self.url, Secret) else None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not isinstance(self.url, Secret):
            check_chat_address(self.url or "")
        if not re.search(r'\{text\}|"\{messages\}"', json.dumps(self.request)):
            raise ValueError(
                'request would not carry the caller\'s words; put "{text}" or "{messages}" in it'
            )
        if bad := [name for name in self.headers if not re.fullmatch(r"[A-Za-z0-9_-]+", name)]:
            raise ValueError(f"headers: {bad[0]} is not a header's name")
        return self


def check_chat_address(url: str) -> None:
    """Raises ValueError for what is no backend's address, without quoting it."""
    if not url.startswith(("http://", "https://")):
        raise ValueError("url must be the backend's address, such as https://staging.example.com/chat")
    check_url(url.partition("?")[0])
