"""Putting many questions to one judge: each once, from the cache where it can be, and within a budget."""

import asyncio
import hashlib
import math
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

import msgspec
from msgspec import Struct

from voice_eval_pipeline.errors import BudgetRefused, InvalidInput, VoiceEvalError
from voice_eval_pipeline.faults import Fault, Kind, Retries
from voice_eval_pipeline.judge.endpoints import Endpoint, JudgeConnection, RequestForm, is_hopeless, model_id
from voice_eval_pipeline.judge.rubrics import MalformedVerdict, Question, Rubric, VerdictT
from voice_eval_pipeline.providers.chat import billed_tokens
from voice_eval_pipeline.providers.protocols import ChatDelta, Tokens
from voice_eval_pipeline.store.files import Location, remove, write_atomically
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.judge import JudgeSettings

if TYPE_CHECKING:
    from voice_eval_pipeline.budget.ledger import Budget

# How long Ctrl-C waits for requests that are already paid for.
GRACE_SECONDS = 5
# This many questions in a row that use up their retries mean that the server is down.
MAX_OUTAGES_IN_A_ROW = 10
MAX_REPLY_CHARACTERS_KEPT = 20_000
CACHE_FORMAT_VERSION = 1
REMOTE_READS_AT_ONCE = 16


class _Entry(Struct):
    format_version: int
    verdict: msgspec.Raw


@dataclass(frozen=True)
class VerdictCache(Generic[VerdictT]):
    """Verdicts that have been paid for, one file each, so that a killed run loses none."""

    folder: Location
    rubric: Rubric[VerdictT]
    model: str

    def get(self, question: Question) -> VerdictT | None:
        """A damaged entry, or one in another format, is a miss."""
        try:
            entry = msgspec.json.decode(self.path(question).read_bytes(), type=_Entry)
            verdict = msgspec.json.decode(entry.verdict, type=self.rubric.verdict)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return None
        return verdict if entry.format_version == CACHE_FORMAT_VERSION else None

    def get_many(self, questions: Sequence[Question]) -> dict[Question, VerdictT]:
        with ThreadPoolExecutor(REMOTE_READS_AT_ONCE) as pool:
            verdicts = (
                map(self.get, questions) if isinstance(self.folder, Path) else pool.map(self.get, questions)
            )
            return {question: found for question, found in zip(questions, verdicts, strict=True) if found}

    def put(self, question: Question, verdict: VerdictT) -> None:
        entry = _Entry(CACHE_FORMAT_VERSION, msgspec.Raw(msgspec.json.encode(verdict)))
        write_atomically(self.path(question), msgspec.json.encode(entry), private=True)

    def check_writable(self) -> None:
        """Raise OSError now, rather than once a verdict has been paid for."""
        probe = self.folder / ".probe"
        write_atomically(probe, b"", private=True)
        remove(probe)

    def path(self, question: Question) -> Location:
        key = hashlib.sha256(msgspec.json.encode([self.rubric.label, self.model, question]))
        return self.folder / f"{key.hexdigest()}.json"


@dataclass(slots=True)
class Answer(Generic[VerdictT]):
    verdict: VerdictT | None = None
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


class JudgeUsage(Struct, kw_only=True):
    """Which model judged, and the requests, tokens and money that it used."""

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
class Answers(Generic[VerdictT]):
    by_question: dict[Question, Answer[VerdictT]]
    usage: JudgeUsage


class JudgePlan(NamedTuple):
    requests: int
    cached: int
    # Were every reply to run to `max_tokens`. None without prices.
    ceiling_inr: float | None


@dataclass(frozen=True)
class Judge:
    endpoint: Endpoint
    settings: JudgeSettings
    workspace: Workspace
    # By default the workspace's, which is for tables that belong to no suite.
    cache_folder: Location | None = None
    # The ledger account that `budget_inr` applies to.
    account: str = field(default_factory=lambda: f"judge/{uuid.uuid4().hex}")
    ignore_cache: bool = False
    on_start: Callable[[JudgePlan], None] = lambda estimate: None
    on_answer: Callable[[], None] = lambda: None

    def ask(self, rubric: Rubric[VerdictT], questions: Iterable[Question]) -> Answers[VerdictT]:
        """Answers each question. Once a request has been sent, a failure is an answer, not an exception."""
        distinct = list(dict.fromkeys(questions))
        try:
            cache = self._cache(rubric)
            known = {} if self.ignore_cache else cache.get_many(distinct)
            if pending := [question for question in distinct if question not in known]:
                cache.check_writable()
        except OSError as error:
            cause = error.strerror or type(error).__name__
            raise InvalidInput("VOICE_EVAL_DATA", f"the judge's cache cannot be used: {cause}") from None

        limits = (_most_tokens(self.settings, rubric, question) for question in pending)
        ceilings = [self.settings.cost_inr(most.prompt, most.completion) for most in limits]
        self.on_start(JudgePlan(len(pending), len(known), sum(ceilings) if self.settings.is_priced else None))
        self._check_caps(len(pending), min(ceilings, default=0))
        answers = {question: Answer(known.get(question), cached=question in known) for question in distinct}
        if pending:
            _Session(self, cache).run({question: answers[question] for question in pending})
        return Answers(answers, usage_of(self.settings, rubric, list(answers.values())))

    def cache_path(self, rubric: Rubric[Any], question: Question) -> Location:
        return self._cache(rubric).path(question)

    def _cache(self, rubric: Rubric[VerdictT]) -> VerdictCache[VerdictT]:
        return VerdictCache(self.cache_folder or self.workspace.judge_cache, rubric, self.endpoint.model)

    def _check_caps(self, requests: int, cheapest_inr: float) -> None:
        if requests > self.settings.max_calls:
            raise BudgetRefused(
                f"judging needs {requests:,} requests, over the cap of {self.settings.max_calls:,}; "
                "raise --max-calls, or judge.max_calls in a suite"
            )
        for name, cap_inr in (
            ("budget", self.settings.budget_inr),
            ("daily cap", self.workspace.daily_cap_inr),
        ):
            if cap_inr is not None and cheapest_inr > cap_inr:
                raise BudgetRefused(
                    f"one request to the judge can cost ₹{cheapest_inr:.2f}, over the ₹{cap_inr:.2f} {name}; "
                    f"raise the {name} or lower max_tokens"
                )


def usage_of(
    settings: JudgeSettings, rubric: Rubric[VerdictT], answers: Sequence[Answer[VerdictT]]
) -> JudgeUsage:
    spent_inr = round(sum(answer.spent_inr for answer in answers), 6)
    return JudgeUsage(
        model=model_id(settings),
        rubric=rubric.label,
        distinct_questions=len(answers),
        cached=sum(answer.cached for answer in answers),
        requests=sum(answer.attempts for answer in answers),
        prompt_tokens=sum(answer.prompt_tokens for answer in answers),
        completion_tokens=sum(answer.completion_tokens for answer in answers),
        spent_inr=spent_inr if settings.is_priced else None,
        out_of_budget=any(answer.out_of_budget for answer in answers),
        problems=dict(Counter(answer.problem for answer in answers if answer.problem).most_common()),
    )


class _Session(Generic[VerdictT]):
    """The requests of one `ask`: paying for each, trying again, and knowing when to stop."""

    def __init__(self, judge: Judge, cache: VerdictCache[VerdictT]) -> None:
        self._judge, self._settings, self._cache = judge, judge.settings, cache
        self._connection = JudgeConnection(judge.endpoint, judge.settings, cache.rubric)
        self._budget = _budget(judge) if judge.settings.is_priced else None
        self._proven_form: RequestForm | None = None
        self._outages_in_a_row = 0
        self._stopped = asyncio.Event()
        self._reason_to_stop = ""

    def run(self, answers: dict[Question, Answer[VerdictT]]) -> None:
        """In a thread, so that Ctrl-C lands here, and a notebook's own event loop is no obstacle."""
        interrupted: Future[None] = Future()
        with (
            closing(self._budget) if self._budget else nullcontext(),
            ThreadPoolExecutor(1, "judge") as thread,
        ):
            try:
                thread.submit(asyncio.run, self._ask_all(answers, interrupted)).result()
            finally:
                interrupted.cancel()

    async def _ask_all(self, answers: dict[Question, Answer[VerdictT]], interrupted: Future[None]) -> None:
        waiting = iter(answers.items())

        async def work() -> None:
            for question, answer in waiting:
                await self._ask(question, answer)
                self._judge.on_answer()

        async with aclosing(self._connection):
            workers = asyncio.gather(*(work() for _ in range(self._settings.concurrency)))
            either: list[asyncio.Future[Any]] = [workers, asyncio.wrap_future(interrupted)]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            self._stop("the run was interrupted")
            await asyncio.wait_for(workers, GRACE_SECONDS)

    def _stop(self, reason: str) -> None:
        """Send nothing more. Requests in flight are paid for, so they finish."""
        self._reason_to_stop = self._reason_to_stop or reason
        self._stopped.set()

    async def _ask(self, question: Question, answer: Answer[VerdictT]) -> None:
        started = time.monotonic()
        try:
            await self._keep_trying(question, answer)
        except (Fault, VoiceEvalError) as error:
            answer.out_of_budget = isinstance(error, Fault)
            self._stop(str(error))
        if answer.verdict is not None:
            answer.problem = ""
        elif not answer.problem:
            answer.problem = f"not asked: {self._reason_to_stop}"
        answer.reply = answer.reply[:MAX_REPLY_CHARACTERS_KEPT]
        answer.seconds = time.monotonic() - started

    async def _keep_trying(self, question: Question, answer: Answer[VerdictT]) -> None:
        form, may_rephrase = self._proven_form or RequestForm(), self._proven_form is None
        retries = Retries(self._settings.retries, self._stopped, self._settings.rate_limit_wait_seconds)
        while not self._stopped.is_set() and (fault := await self._attempt(question, form, answer)):
            answer.problem, answer.status_code, answer.reply = fault.message, fault.status_code, fault.detail
            if is_hopeless(fault):
                self._stop(fault.message)
            elif retries.allow(fault):
                await retries.wait()
            elif fault.retryable or fault.kind is Kind.RATE_LIMIT:
                self._outages_in_a_row += 1
                if self._outages_in_a_row >= MAX_OUTAGES_IN_A_ROW:
                    self._stop(fault.message)
                break
            elif fault.status_code in (400, 422) and may_rephrase and (other := form.after(fault.detail)):
                form = other
            else:
                break

    async def _attempt(self, question: Question, form: RequestForm, answer: Answer[VerdictT]) -> Fault | None:
        """Sends one request, and returns its fault if any. Raises a Fault only if the budget refuses it."""
        most = _most_tokens(self._settings, self._cache.rubric, question)
        ceiling_inr, cost_inr = self._settings.cost_inr(most.prompt, most.completion), 0.0
        async with self._budget.reserved(ceiling_inr) if self._budget else nullcontext() as reservation:
            try:
                # Reserving can take as long as another worker's request.
                if self._stopped.is_set():
                    return None
                answer.attempts += 1
                # A request whose cost never becomes known counts at its ceiling.
                cost_inr = ceiling_inr
                completion = await self._connection.complete(question, form)
                self._proven_form, self._outages_in_a_row = self._proven_form or form, 0
                tokens = billed_tokens(completion.tokens, most)
                cost_inr = self._settings.cost_inr(tokens.prompt, tokens.completion)
                if tokens is completion.tokens:
                    answer.prompt_tokens, answer.completion_tokens = tokens.prompt, tokens.completion
                await self._keep(question, completion, answer)
            except Fault as fault:
                cost_inr = ceiling_inr if fault.may_be_billed else 0.0
                return fault
            finally:
                answer.spent_inr += cost_inr
                if reservation:
                    reservation.spent_inr = cost_inr
        return None

    async def _keep(self, question: Question, completion: ChatDelta, answer: Answer[VerdictT]) -> None:
        answer.status_code, answer.reply = 200, completion.content
        try:
            answer.verdict = verdict = self._cache.rubric.parse(completion.content)
            await asyncio.to_thread(self._cache.put, question, verdict)
        except MalformedVerdict as error:
            # At temperature 0, asking again would most likely buy the same reply.
            cut_off = completion.finish_reason == "length"
            answer.problem = "the reply was cut off; raise max_tokens" if cut_off else str(error)
        except OSError as error:
            self._stop(f"judgments cannot be kept: {error.strerror or type(error).__name__}")


def _budget(judge: Judge) -> "Budget":
    # SQLAlchemy takes a while to import, and a judge without prices never needs it.
    from voice_eval_pipeline.budget.ledger import Account, Budget

    budget_inr = math.inf if judge.settings.budget_inr is None else judge.settings.budget_inr
    account = Account(judge.account, budget_inr, daily_cap_inr=judge.workspace.daily_cap_inr)
    return Budget(judge.workspace.ledger, account)


def _most_tokens(settings: JudgeSettings, rubric: Rubric[Any], question: Question) -> Tokens:
    """The most that one request can use. A token is never shorter than a byte."""
    return Tokens(len((rubric.instructions + question).encode()), settings.max_tokens)
