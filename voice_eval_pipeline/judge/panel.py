"""Putting many questions to one judge: each once, from the cache where it can be, within a cap."""

import queue
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from voice_eval_pipeline.errors import BudgetRefused, InvalidInput
from voice_eval_pipeline.judge.asker import Asker
from voice_eval_pipeline.judge.cache import VerdictCache
from voice_eval_pipeline.judge.chat import Chat
from voice_eval_pipeline.judge.endpoints import Endpoint
from voice_eval_pipeline.judge.questions import Answer, Answers, Effort, Question
from voice_eval_pipeline.judge.rubrics import Rubric
from voice_eval_pipeline.judge.spend import Prices, Purse
from voice_eval_pipeline.judge.verdicts import Verdict
from voice_eval_pipeline.store.files import Location
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.judge import JudgeSettings

# How long Ctrl-C waits for calls that are already paid for.
GRACE_SECONDS = 5
_REMOTE_READS_AT_ONCE = 16


@dataclass(frozen=True, slots=True)
class Estimate:
    calls: int
    cached: int
    # Were every reply to run to `max_tokens`. None without prices.
    ceiling_inr: float | None


@dataclass(frozen=True)
class Panel:
    endpoint: Endpoint
    settings: JudgeSettings
    workspace: Workspace
    # By default the workspace's, which is for tables that belong to no suite.
    cache_folder: Location | None = None
    # The ledger account that `budget_inr` applies to.
    account: str = field(default_factory=lambda: f"judge/{uuid.uuid4().hex}")
    ignore_cache: bool = False
    on_start: Callable[[Estimate], None] = lambda estimate: None
    on_answer: Callable[[], None] = lambda: None

    def ask(self, rubric: Rubric[Verdict], questions: Iterable[Question]) -> Answers[Verdict]:
        """Refuses before the first call or not at all: later, a failure is an answer without a verdict."""
        distinct = list(dict.fromkeys(questions))
        try:
            cache = VerdictCache(self.cache_folder or self.workspace.judge_cache, rubric, self.endpoint.model)
            answers = {} if self.ignore_cache else _recall(cache, distinct)
            if pending := [question for question in distinct if question not in answers]:
                cache.check_writable()
        except OSError as error:
            cause = error.strerror or type(error).__name__
            raise InvalidInput("VOICE_EVAL_DATA", f"the judge's cache cannot be used: {cause}") from None

        prices = Prices.of(self.settings)
        ceilings = [prices.ceiling_inr(rubric, question) for question in pending] if prices else []
        self.on_start(Estimate(len(pending), len(answers), sum(ceilings) if prices else None))
        self._check_caps(len(pending), min(ceilings, default=0))
        if pending:
            purse = Purse(prices, self.settings.budget_inr, self.workspace, self.account) if prices else None
            with closing(Chat(self.endpoint, self.settings, rubric)) as chat:
                answers |= self._ask_together(Asker(chat, cache, purse, self.settings), pending)

        ordered = [answers[question] for question in distinct]
        effort = Effort(
            model=self.endpoint.model,
            rubric=rubric.label,
            distinct_questions=len(distinct),
            cached=len(distinct) - len(pending),
            requests=sum(answer.attempts for answer in ordered),
            prompt_tokens=sum(answer.prompt_tokens for answer in ordered),
            completion_tokens=sum(answer.completion_tokens for answer in ordered),
            spent_inr=round(sum(answer.spent_inr for answer in ordered), 6) if prices else None,
            out_of_budget=any(answer.out_of_budget for answer in ordered),
            problems=dict(Counter(answer.problem for answer in ordered if answer.problem).most_common()),
        )
        return Answers(dict(zip(distinct, ordered, strict=True)), effort)

    def _check_caps(self, calls: int, cheapest_call_inr: float) -> None:
        if calls > self.settings.max_calls:
            raise BudgetRefused(
                f"judging needs {calls:,} calls, over the cap of {self.settings.max_calls:,}; "
                "raise --max-calls, or judge.max_calls in a suite"
            )
        for name, cap_inr in (
            ("budget", self.settings.budget_inr),
            ("daily cap", self.workspace.daily_cap_inr),
        ):
            if cap_inr is not None and cheapest_call_inr > cap_inr:
                raise BudgetRefused(
                    f"one judge call can cost ₹{cheapest_call_inr:.2f}, over the ₹{cap_inr:.2f} {name}; "
                    f"raise the {name} or lower max_tokens"
                )

    def _ask_together(
        self, asker: Asker[Verdict], pending: Sequence[Question]
    ) -> dict[Question, Answer[Verdict]]:
        count = min(self.settings.concurrency, len(pending))
        waiting: queue.SimpleQueue[Question | None] = queue.SimpleQueue()
        for question in [*pending, *[None] * count]:
            waiting.put(question)
        finished: queue.SimpleQueue[tuple[Question, Answer[Verdict]] | Exception] = queue.SimpleQueue()

        def work() -> None:
            try:
                while (question := waiting.get()) is not None:
                    finished.put((question, asker.ask(question)))
            except Exception as error:
                finished.put(error)

        # An executor's threads are joined at exit, so a server that hangs would hold up Ctrl-C.
        workers = [threading.Thread(target=work, daemon=True) for _ in range(count)]
        answers: dict[Question, Answer[Verdict]] = {}
        try:
            for worker in workers:
                worker.start()
            while len(answers) < len(pending):
                if isinstance(result := finished.get(), Exception):
                    raise result
                answers[result[0]] = result[1]
                self.on_answer()
        finally:
            asker.stop("the run was interrupted")
            deadline = time.monotonic() + GRACE_SECONDS
            for worker in filter(threading.Thread.is_alive, workers):
                worker.join(max(0, deadline - time.monotonic()))
        return answers


def _recall(cache: VerdictCache[Verdict], questions: Sequence[Question]) -> dict[Question, Answer[Verdict]]:
    with ThreadPoolExecutor(_REMOTE_READS_AT_ONCE) as pool:
        verdicts = (
            map(cache.get, questions) if isinstance(cache.folder, Path) else pool.map(cache.get, questions)
        )
        return {
            question: Answer(verdict, cached=True)
            for question, verdict in zip(questions, verdicts, strict=True)
            if verdict is not None
        }
