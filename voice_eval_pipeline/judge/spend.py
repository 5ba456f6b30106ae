"""The judge's money: a call's ceiling is reserved in the ledger before it is sent, and settled after."""

import math
import threading
from dataclasses import dataclass
from typing import Any, Self

from voice_eval_pipeline.budget.ledger import Account, Change, Reservation
from voice_eval_pipeline.errors import BudgetRefused
from voice_eval_pipeline.judge.questions import Question
from voice_eval_pipeline.judge.rubrics import Rubric
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.judge import JudgeSettings


@dataclass(frozen=True, slots=True)
class Prices:
    input_inr_per_million_tokens: float
    output_inr_per_million_tokens: float
    max_tokens: int

    @classmethod
    def of(cls, settings: JudgeSettings) -> Self | None:
        given = settings.input_inr_per_million_tokens, settings.output_inr_per_million_tokens
        return None if given[0] is None or given[1] is None else cls(given[0], given[1], settings.max_tokens)

    def cost_inr(self, input_tokens: int, output_tokens: int) -> float:
        return (
            input_tokens * self.input_inr_per_million_tokens
            + output_tokens * self.output_inr_per_million_tokens
        ) / 1e6

    def ceiling_inr(self, rubric: Rubric[Any], question: Question) -> float:
        """A token is never shorter than a byte, and in an Indic script it is often no longer."""
        return self.cost_inr(len((rubric.instructions + question).encode()), self.max_tokens)


class Purse:
    """Shared by the threads of one run."""

    def __init__(self, prices: Prices, budget_inr: float | None, workspace: Workspace, account: str) -> None:
        self.prices = prices
        self._ledger = workspace.ledger
        budget_inr = math.inf if budget_inr is None else budget_inr
        self._account = Account(account, budget_inr, daily_cap_inr=workspace.daily_cap_inr)
        self._settling = threading.Condition()
        self._in_flight = 0

    def reserve(self, ceiling_inr: float) -> "Reservation":
        """Raises BudgetRefused, but only once the calls in flight have given back what they did not use."""
        with self._settling:
            while True:
                reservation = Reservation(self._account)
                (refusal,) = self._ledger.apply([Change(reservation, ceiling_inr)])
                if not refusal:
                    self._in_flight += 1
                    return reservation
                if not self._in_flight:
                    raise BudgetRefused(refusal)
                self._settling.wait()

    def settle(self, reservation: "Reservation", spent_inr: float) -> None:
        with self._settling:
            self._in_flight -= 1
            self._settling.notify_all()
            self._ledger.apply([Change(reservation, spent_inr, settles=True)])
