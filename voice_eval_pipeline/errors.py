"""Errors that a user can act on, and the exit codes that go with them."""

from collections.abc import Sequence
from enum import IntEnum

MAX_PROBLEMS_SHOWN = 50
HOW_TO_RESUME = "Finished turns are kept: run again with --resume."


class ExitCode(IntEnum):
    PASSED = 0
    GATE_FAILED = 1
    REFUSED = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


def how_to_install(extra: str) -> str:
    """Says how to install a missing extra. The package is not on PyPI, so the command takes a path."""
    command = f"pip install 'PATH[{extra}]'"
    return f"install the extra `{extra}`: {command}, where PATH is voice-eval's checkout or wheel"


class VoiceEvalError(Exception):
    """A refusal whose message is shown as it is, so it never holds a caller's words or a key."""


class InvalidInput(VoiceEvalError):
    """Everything that is wrong with one file. Each problem names the place and the fix."""

    def __init__(self, source: object, problems: str | Sequence[str]) -> None:
        self.source = str(source)
        self.problems = [problems] if isinstance(problems, str) else list(problems)
        super().__init__(self.source, self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return f"{self.source}: {self.problems[0]}"
        lines = self.problems[:MAX_PROBLEMS_SHOWN]
        if hidden := len(self.problems) - len(lines):
            lines.append(f"and {hidden} more")
        return "\n  ".join([f"{self.source}: {len(self.problems)} problems", *lines])


class Unreported(VoiceEvalError):
    """Turns were measured, so money may be spent, but the run could not go on to its verdict."""


class BudgetRefused(VoiceEvalError):
    """Going on would pass a budget or the daily cap."""
