"""Getting one verdict: paying for it, trying again, and knowing when to stop."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic

from voice_eval_pipeline.errors import BudgetRefused, VoiceEvalError
from voice_eval_pipeline.judge.cache import VerdictCache
from voice_eval_pipeline.judge.chat import Chat, Completion, Dialect
from voice_eval_pipeline.judge.failures import Remedy, RequestFailed
from voice_eval_pipeline.judge.questions import Answer, Question
from voice_eval_pipeline.judge.spend import Purse
from voice_eval_pipeline.judge.verdicts import MalformedVerdict, Verdict, parse_verdict
from voice_eval_pipeline.suite.judge import JudgeSettings

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30
# This many questions in a row that use up their retries mean that the server is down.
MOST_OUTAGES_IN_A_ROW = 10
MOST_REPLY_CHARACTERS_KEPT = 20_000


@dataclass(slots=True)
class _Bill:
    """None until the cost is known. A call whose cost never is counts at its ceiling."""

    inr: float | None = None


class Asker(Generic[Verdict]):
    """Shared by the threads of one run."""

    def __init__(
        self, chat: Chat, cache: VerdictCache[Verdict], purse: Purse | None, settings: JudgeSettings
    ) -> None:
        self._chat, self._cache, self._purse, self._settings = chat, cache, purse, settings
        self._proven_dialect: Dialect | None = None
        self._outages_in_a_row = 0
        self._stopped = threading.Event()
        self._reason_to_stop = ""

    def stop(self, reason: str) -> None:
        """Send nothing more. Calls in flight are paid for, so they finish."""
        self._reason_to_stop = self._reason_to_stop or reason
        self._stopped.set()

    def ask(self, question: Question) -> Answer[Verdict]:
        answer: Answer[Verdict] = Answer()
        started = time.monotonic()
        try:
            self._persist(question, answer)
        except VoiceEvalError as error:
            answer.out_of_budget = isinstance(error, BudgetRefused)
            self.stop(str(error))
        if answer.verdict is not None:
            answer.problem = ""
        elif not answer.problem:
            answer.problem = f"not asked: {self._reason_to_stop}"
        answer.reply = answer.reply[:MOST_REPLY_CHARACTERS_KEPT]
        answer.seconds = time.monotonic() - started
        return answer

    def _persist(self, question: Question, answer: Answer[Verdict]) -> None:
        dialect = self._proven_dialect or Dialect()
        may_rephrase = self._proven_dialect is None
        retries, patience = self._settings.retries, self._settings.rate_limit_wait_seconds
        while not self._stopped.is_set() and (failure := self._attempt(question, dialect, answer)):
            answer.problem, answer.status_code, answer.reply = (
                failure.problem,
                failure.status_code,
                failure.detail,
            )
            pause = max(failure.retry_after_seconds, _back_off(answer.attempts))
            if (
                failure.remedy is Remedy.REPHRASE
                and may_rephrase
                and (other := dialect.after(failure.detail))
            ):
                dialect = other
            elif failure.remedy is Remedy.WAIT and pause <= patience:
                patience -= pause
                self._stopped.wait(pause)
            elif failure.remedy is Remedy.RETRY and retries:
                retries -= 1
                self._stopped.wait(min(pause, LONGEST_PAUSE_SECONDS))
            else:
                self._give_up(failure)
                return

    def _attempt(self, question: Question, dialect: Dialect, answer: Answer[Verdict]) -> RequestFailed | None:
        with self._paying(question, answer) as bill:
            # Reserving can take as long as another thread's call.
            if self._stopped.is_set():
                bill.inr = 0.0
                return None
            answer.attempts += 1
            try:
                completion = self._chat.complete(question, dialect)
            except RequestFailed as failure:
                bill.inr = None if failure.maybe_billed else 0.0
                return failure
            self._proven_dialect, self._outages_in_a_row = self._proven_dialect or dialect, 0
            if usage := completion.usage:
                answer.prompt_tokens, answer.completion_tokens = usage.prompt_tokens, usage.output_tokens
                if self._purse:
                    bill.inr = self._purse.prices.cost_inr(usage.prompt_tokens, usage.output_tokens)
            self._keep(question, completion, answer)
        return None

    def _keep(self, question: Question, completion: Completion, answer: Answer[Verdict]) -> None:
        answer.status_code, answer.reply = 200, completion.text
        try:
            answer.verdict = parse_verdict(completion.text, self._cache.rubric.verdict)
            self._cache.put(question, answer.verdict)
        except MalformedVerdict as error:
            # At temperature 0, asking again would most likely buy the same reply.
            answer.problem = "the reply was cut off; raise max_tokens" if completion.cut_off else str(error)
        except OSError as error:
            self.stop(f"verdicts cannot be kept: {error.strerror or type(error).__name__}")

    def _give_up(self, failure: RequestFailed) -> None:
        if failure.remedy in (Remedy.RETRY, Remedy.WAIT):
            self._outages_in_a_row += 1
        if failure.remedy is Remedy.STOP or self._outages_in_a_row >= MOST_OUTAGES_IN_A_ROW:
            self.stop(failure.problem)

    @contextmanager
    def _paying(self, question: Question, answer: Answer[Verdict]) -> Iterator[_Bill]:
        bill = _Bill()
        if not self._purse:
            yield bill
            return
        reservation = self._purse.reserve(self._purse.prices.ceiling_inr(self._cache.rubric, question))
        try:
            yield bill
        finally:
            spent_inr = reservation.amount_inr if bill.inr is None else bill.inr
            answer.spent_inr += spent_inr
            self._purse.settle(reservation, spent_inr)


def _back_off(attempts: int) -> float:
    """Jitter keeps threads that were refused together from returning together."""
    return min(FIRST_PAUSE_SECONDS * 2.0 ** min(attempts - 1, 20), LONGEST_PAUSE_SECONDS) * random.uniform(
        0.75, 1
    )
