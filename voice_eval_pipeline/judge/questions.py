"""What is put to the judge, and what came of it."""

import json
from dataclasses import dataclass
from typing import Generic, NewType

from msgspec import Struct

from voice_eval_pipeline.judge.verdicts import Verdict

# The user message. Being JSON, it gives a transcript no way to close its quotes and speak for itself.
Question = NewType("Question", str)


def pose(**fields: str) -> Question:
    return Question(json.dumps(fields, ensure_ascii=False))


@dataclass(slots=True)
class Answer(Generic[Verdict]):
    verdict: Verdict | None = None
    cached: bool = False
    # Why there is no verdict, in this project's words, which are safe to show.
    problem: str = ""
    # The server's words, a reply or an error. They may quote the caller.
    reply: str = ""
    status_code: int | None = None
    attempts: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    spent_inr: float = 0.0
    seconds: float = 0.0
    out_of_budget: bool = False


class Effort(Struct, kw_only=True):
    """Who judged, and what it took."""

    model: str
    rubric: str
    distinct_questions: int
    cached: int
    # Retries included.
    requests: int
    prompt_tokens: int
    completion_tokens: int
    # Null without prices.
    spent_inr: float | None
    out_of_budget: bool
    # How many questions each problem left without a verdict.
    problems: dict[str, int]


@dataclass(frozen=True)
class Answers(Generic[Verdict]):
    by_question: dict[Question, Answer[Verdict]]
    effort: Effort
