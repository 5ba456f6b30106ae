"""Which expectations a case has, and whether any run could check them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from typing import Any, TypeVar, cast

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.scoring.entities import holds
from voice_eval_pipeline.scoring.forbidden import mentions
from voice_eval_pipeline.suite.case import Case, CaseTurn
from voice_eval_pipeline.suite.expectations import Backend, Expect, ExpectedTool, Outcome
from voice_eval_pipeline.suite.model import Suite
from voice_eval_pipeline.text_files import ROUNDED_NUMBER, lost_its_digits

OF_WORDS = ("says", "never_says", "judge")
# What is filled into `outcome.backend.url`, besides the case's parameters.
BACKEND_SLOTS = ("call_id", "case_id", "variant")
_NO_JUDGE = "there is no judge to ask; add the suite's judge section"
_Section = TypeVar("_Section", bound=Suite | CaseTurn)


@dataclass(frozen=True, slots=True)
class Expectation:
    # Such as `says[0]`, `suite.says[0]` for one that the suite gives every turn, or `outcome.backend`.
    place: str
    key: str = field(compare=False)
    # An entity, a statement, a tool, a truth value or a section, as the key has it.
    item: Any = field(compare=False)
    name: str | None = field(default=None, compare=False)


def expectations_of(turn: CaseTurn, suite: Suite) -> list[Expectation]:
    """The turn's own, then the suite's. Its own `tool`, `no_tool` or `hangs_up` replaces the suite's."""
    own = turn.expect
    # A backchannel is owed no reply.
    if not suite.expect or turn.backchannel_after_ms is not None:
        return list(listed(own, ""))
    replaced = ["tool", "no_tool"] if own and (own.tool or own.no_tool is not None) else []
    replaced += ["hangs_up"] if own and own.hangs_up is not None else []
    return [*listed(own, ""), *(each for each in listed(suite.expect, "suite.") if each.key not in replaced)]


def conversation_expectations(case: Case) -> list[Expectation]:
    return [*listed(case.greeting, "greeting."), *listed(case.outcome, "outcome.")]


def all_expectations(case: Case, suite: Suite) -> Iterator[Expectation]:
    for turn in (turn for turn in case.all_turns if turn.expect or suite.expect):
        yield from expectations_of(turn, suite)
    if case.goal:
        yield from listed(suite.expect, "suite.")
    yield from conversation_expectations(case)


def has_expectations(suite: Suite, key: str) -> bool:
    return any(each.key == key for case in suite.cases for each in all_expectations(case, suite))


def listed(expect: Expect | None, prefix: str) -> Iterator[Expectation]:
    if expect is None:
        return
    for key in (*OF_WORDS, "not_before"):
        for number, item in enumerate(getattr(expect, key, ())):
            place = f"{prefix}{key}[{number}]"
            yield Expectation(place, key, item.value if key == "judge" else item, item.name or expect.name)
    for key in ("tool", "no_tool", "hangs_up", "ended_by", "backend"):
        if (item := getattr(expect, key, None)) or (key == "hangs_up" and item is False):
            own_name = item.name if isinstance(item, Backend) else None
            yield Expectation(prefix + key, key, item, own_name or expect.name)


def without_words(suite: Suite) -> Suite:
    """The suite with only the expectations that a recording without text can be held to."""

    def wordless(expect: Expect) -> Expect:
        kept: dict[str, Any] = dict.fromkeys(OF_WORDS, ())
        kept |= {"not_before": (), "backend": None} if isinstance(expect, Outcome) else {}
        return expect.model_copy(update=kept | {"tool": expect.tool and ExpectedTool(name=expect.tool.name)})

    def kept(owner: _Section) -> _Section:
        stated = {key: value for key, value in vars(owner).items() if value}
        update: dict[str, Any] = {
            key: wordless(each) for key, each in stated.items() if isinstance(each, Expect)
        }
        update |= {key: tuple(map(kept, stated[key])) for key in ("turns", "answers") if key in stated}
        return cast(_Section, owner.model_copy(update=update)) if update else owner

    return kept(suite).model_copy(update={"cases": [kept(case) for case in suite.cases]})


def uncheckable(agent: Agent) -> list[str]:
    """A problem for each expectation that could not be checked or met, and each unreachable answer."""
    suite, problems = agent.file.suite, []

    def why(key: str, item: Any) -> str | None:
        reasons = (agent.why_uncheckable(variant, key, item) for variant in agent.file.variants)
        return _NO_JUDGE if key == "judge" and not suite.judge else next(filter(None, reasons), None)

    is_forbidden = cache(partial(mentions, equivalents=suite.scoring.equivalents))
    for case in suite.cases:
        for place, turn in case.placed_turns if suite.expect or any(t.expect for t in case.all_turns) else ():
            may_be_last = isinstance(place, str) or (turn is case.all_turns[-1] and not case.goal)
            for each in expectations_of(turn, suite):
                where = "" if each.place.startswith("suite.") else f"{case.name_of(place)}, "
                if problem := why(each.key, each.item) or _unmeetable(each, turn, case.language, may_be_last):
                    problems.append(f"{where}expect.{each.place.removeprefix('suite.')}: {problem}")
        for each in conversation_expectations(case):
            problem = why(each.key, each.item) or _wordless(each, case.language)
            if each.place.startswith("greeting.") and not (agent.greets and each.key in OF_WORDS):
                problem = "only a call has a greeting, and only its words can be checked; remove it"
            problems += [f"case {case.id}, {each.place}: {problem}"] if problem else []
        problems += _contradictions(case, suite, is_forbidden)
        backend = case.outcome and case.outcome.backend
        for name in sorted(backend.slots - {*BACKEND_SLOTS, *case.parameters}) if backend else ():
            fix = f"add it to the case's parameters, or use {', '.join(BACKEND_SLOTS)}"
            problems.append(f"case {case.id}, outcome.backend.url: nothing fills in {{{name}}}; {fix}")
        if case.is_adaptive:
            problems += [
                f"case {case.id}: its caller must hear the agent, but {p}" for p in [why("when", None)] if p
            ]
            problems += _unreachable(case, suite)
    return list(dict.fromkeys(problems))


def _contradictions(
    case: Case, suite: Suite, is_forbidden: Callable[[tuple[str, ...], str, str], bool]
) -> Iterator[str]:
    """Each expectation that could be met only by breaking another."""
    if not (suite.expect or case.greeting or case.outcome or any(turn.expect for turn in case.all_turns)):
        return
    whole, language = list(listed(case.outcome, "outcome.")), case.tts_language or case.language
    # The suite's `never_says` holds for every reply, and with the first turn's for the greeting too.
    always = [each for each in listed(suite.expect, "suite.") if each.key == "never_says"]
    first = [
        each for _, turn in case.script[:1] for each in listed(turn.expect, "") if each.key == "never_says"
    ]
    greeting = list(listed(case.greeting, "greeting."))
    # What is asked of some replies, and what else those replies are held to.
    groups = [(case.name_of(place), expectations_of(turn, suite), whole) for place, turn in case.placed_turns]
    groups += (case.name_of(None), whole, always), (case.name_of(None), greeting, [*whole, *always, *first])
    for where, asked, besides in groups:
        for wanted, rule in product(asked, [*asked, *besides]):
            if (wanted.key, rule.key) == ("tool", "no_tool") or (
                (wanted.key, rule.key) == ("says", "never_says")
                and all(is_forbidden(rule.item.spellings, each, language) for each in wanted.item.spellings)
            ):
                named = "" if wanted.place.startswith("suite.") and rule in always else f"{where}, "
                yield f"{named}{wanted.place}: is forbidden by {rule.place}, so one must fail; remove one"


def _unmeetable(expectation: Expectation, turn: CaseTurn, language: str, may_be_last: bool) -> str | None:
    if expectation.key in OF_WORDS and turn.backchannel_after_ms is not None:
        return "a backchannel is owed no reply; move it to another turn"
    if expectation.key == "hangs_up" and expectation.item and not may_be_last:
        return "the turns after a hang-up could not be spoken; put it on the case's last turn"
    return _wordless(expectation, language)


def _wordless(expectation: Expectation, language: str) -> str | None:
    key, item = expectation.key, expectation.item
    entities = item.says if key == "not_before" else [item] if key in ("says", "never_says", "when") else []
    spellings = [spelling for each in entities for spelling in each.spellings]
    if any(map(lost_its_digits, spellings)):
        return ROUNDED_NUMBER
    if any(not holds([spelling], spelling, language) for spelling in spellings):
        return "holds no word or number, so it could never be found in a reply"
    return None


def _unreachable(case: Case, suite: Suite) -> Iterator[str]:
    """An answer, or a goal, that an earlier answer would always come before."""
    language, equivalents = case.tts_language or case.language, suite.scoring.equivalents
    for number, answer in enumerate(case.answers):
        before, where = case.answers[:number], case.name_of(answer.id)
        taken = [spelling for earlier in before for phrase in earlier.when for spelling in phrase.spellings]
        own = [spelling for phrase in answer.when for spelling in phrase.spellings]
        if any(not earlier.when for earlier in before) or (
            own and taken and all(holds(taken, spelling, language, equivalents) for spelling in own)
        ):
            yield f"{where}: can never be said, since an earlier answer fits whenever it does; move it up"
        for phrase in answer.when:
            if problem := _wordless(Expectation("", "when", phrase), language):
                yield f"{where}, when: {problem}"
    if case.goal and any(not answer.when for answer in case.answers):
        yield f"case {case.id}, goal: is never reached, since `when: []` always fits; remove one"
