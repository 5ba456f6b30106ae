"""From a path to a valid suite, or to every problem that it has."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.languages import resolve_language
from voice_eval_pipeline.suite.case import CaseTurn, Clip
from voice_eval_pipeline.suite.case_table import CaseTable, TableCases, read_cases
from voice_eval_pipeline.suite.file import SuiteFile, resolve_path
from voice_eval_pipeline.suite.limits import gate_problems
from voice_eval_pipeline.suite.model import MAX_CASES, Suite
from voice_eval_pipeline.suite.yaml_reader import describe, dotted, place_of, read_yaml
from voice_eval_pipeline.text_files import read_text

MAX_TURNS = 1_000_000
MAX_PROMPT_BYTES = 2_000_000

# Given a clip and the longest that it may last in seconds, says what is wrong with the audio.
AudioCheck = Callable[[Clip, float | None], str | None]


@dataclass(frozen=True, slots=True)
class Overrides:
    """Command-line flags, which win over the file."""

    mock_events: Path | None = None
    include_transcripts: bool = False
    retain_audio: bool = False
    concurrency: int | None = None
    retries: int | None = None


NO_OVERRIDES = Overrides()


def load_suite(
    path: Path,
    overrides: Overrides = NO_OVERRIDES,
    check_audio: AudioCheck | None = None,
    check_agent: Callable[[SuiteFile], Iterable[str]] | None = None,
) -> SuiteFile:
    """Reads and checks a suite. Raises InvalidInput with all its problems, and those of the two checks."""
    document, problems = read_yaml(path, Suite)
    if not isinstance(document, dict):
        raise InvalidInput(path, "is not a suite; it needs at least a `cases:` list")
    document = {"name": path.stem} | _with_overrides(document, overrides)
    _read_prompts(document, path.parent)
    table = _table_cases(path, document)
    if table:
        document["cases"] = table.cases
    cases: list[Any] = listed if isinstance(listed := document.get("cases"), list) else []
    if len(cases) > MAX_CASES:
        raise InvalidInput(path, f"has {len(cases):,} cases, over the limit of {MAX_CASES:,}; split it")
    _inherit_language(document, cases)

    def place(index: int, *inside: int | str) -> str:
        """A case, or something inside it. In a table, a turn has a line of its own."""
        case_id = cases[index].get("id") if isinstance(cases[index], dict) else None
        where = table.places[index][0] if table else f"cases[{index}]"
        match inside:
            case ("turns", int(turn), *rest) if table:
                where, inside = table.places[index][turn], tuple(rest)
            case ("answers", int(answer), *rest) if table:
                where, inside = table.places[index][len(cases[index].get("turns", ())) + answer], tuple(rest)
        named = f"{where} ({case_id[:80]})" if case_id and isinstance(case_id, str) else where
        return f"{named} {dotted(inside)}".strip()

    file = None
    try:
        file = SuiteFile(path.absolute(), Suite.model_validate(document), table.warnings if table else ())
        problems += _contradictions(file)
        problems += check_agent(file) if check_agent and not _mixes_agents(file) else ()
    except ValidationError as failure:
        problems += _invalid_values(failure, place)
    if document.get("agent") is None:
        problems += (
            f"{place(index, *inside, 'reference')}: is required; add it"
            for index, inside, turn in _turns(cases)
            if turn.get("audio") and "reference" not in turn
        )
    problems += (f"{place(index)}: {problem}" for index, problem in _duplicate_ids(cases, place))
    if check_audio:
        paced = file and any(
            each.agent or each.pipeline.stt.realtime_pacing for each in file.variants.values()
        )
        longest = file.suite.execution.timeout_seconds if file and paced else None
        for index, inside, turn in _turns(cases):
            if (clip := _clip(turn)) and (problem := check_audio(clip, longest)):
                problems.append(f"{place(index, *inside)}: {problem}")
        for index, noise in _typed(document.get("conditions"), "noise_file"):
            if problem := check_audio(Clip(noise), None):
                problems.append(f"conditions[{index}].noise_file: {problem}")
        if table and file and not file.suite.agent and not problems:
            problems += table.unlabelled_speech(file)
    if problems or file is None:
        raise InvalidInput(path, problems)
    return file


def _table_cases(path: Path, document: dict[str, Any]) -> TableCases | None:
    typed = document.get("cases")
    # A mapping with an id is a case that lacks its dash, which the model points out.
    if not isinstance(typed, str | dict) or (isinstance(typed, dict) and "id" in typed):
        return None
    try:
        source = CaseTable.model_validate({"table": typed} if isinstance(typed, str) else typed)
    except ValidationError as failure:
        found = [
            f"cases.{dotted(place_of(error))}: {describe(error, CaseTable)}" for error in failure.errors()
        ]
        raise InvalidInput(path, found) from None
    return read_cases(source, path.parent, document)


def _invalid_values(failure: ValidationError, place: Callable[..., str]) -> Iterator[str]:
    found = dict.fromkeys((place_of(error), describe(error, Suite)) for error in failure.errors())
    for location, fix in found:
        match location:
            case ("variants", int(), *rest) if (
                rest[:1] in (["pipeline"], ["agent"]) and (tuple(rest), fix) in found
            ):
                # Inherited from the suite's own, where it is named once.
                continue
            case ("cases", int(index), *rest):
                yield f"{place(index, *rest)}: {fix}"
            case _:
                yield f"{dotted(location) or 'the suite'}: {fix}"


def _with_overrides(document: dict[str, Any], overrides: Overrides) -> dict[str, Any]:
    flags: dict[str, dict[str, Any]] = {
        "output": {
            name: True for name in ("include_transcripts", "retain_audio") if getattr(overrides, name)
        },
        "execution": {
            name: value
            for name in ("concurrency", "retries")
            if (value := getattr(overrides, name)) is not None
        },
    }
    for section, values in flags.items():
        if isinstance(typed := document.get(section) or {}, dict):
            document[section] = typed | values
    if overrides.mock_events:
        document |= {"mode": "mock", "mock_events": str(overrides.mock_events.absolute())}
    return document


def _read_prompts(document: dict[str, Any], folder: Path) -> None:
    """Puts the file's text in place of each `system_prompt: {file: ...}`."""
    variants = listed if isinstance(listed := document.get("variants"), list) else []
    owners = [
        document.get("caller"),
        *(each.get("pipeline") for each in (document, *variants) if isinstance(each, dict)),
    ]
    for llm in (owner["llm"] for owner in owners if isinstance(owner, dict) and "llm" in owner):
        match llm:
            case {"system_prompt": {"file": str(name), **others}} if not others:
                text = read_text(prompt := resolve_path(folder, name.strip()), MAX_PROMPT_BYTES)
                if not (text := text.replace("\r\n", "\n").strip()):
                    raise InvalidInput(prompt, "is empty, so it cannot be a system_prompt")
                llm["system_prompt"] = text


def _inherit_language(document: dict[str, Any], cases: list[Any]) -> None:
    try:
        resolve_language(language := document["pipeline"]["stt"]["language"])
    except (KeyError, TypeError, AttributeError, ValueError):
        language = "unknown"
    for case in cases:
        if isinstance(case, dict) and case.get("language") is None:
            case["language"] = language


def _typed(items: Any, key: str) -> Iterator[tuple[int, str]]:
    """The text under `key` in each item, so that it is checked even where the rest of the item is wrong."""
    for index, item in enumerate(items if isinstance(items, list) else []):
        if isinstance(item, dict) and isinstance(value := item.get(key), str) and value.strip():
            yield index, value.strip()


def _turns(cases: list[Any]) -> Iterator[tuple[int, tuple[int | str, ...], dict[str, Any]]]:
    """Each turn as typed, with its case's index and its place in that case."""
    for index, case in enumerate(cases):
        if not isinstance(case, dict):
            continue
        lists = {key: case[key] for key in ("turns", "answers") if isinstance(case.get(key), list)}
        for key, turns in lists.items():
            yield from ((index, (key, n), turn) for n, turn in enumerate(turns) if isinstance(turn, dict))
        if not lists:
            yield index, (), case


def _clip(turn: dict[str, Any]) -> Clip | None:
    """A turn's clip as typed, so that its audio is checked even where the rest of the case is wrong."""
    if not isinstance(audio := turn.get("audio"), str) or not audio.strip():
        return None
    if not (stretch := {key: turn[key] for key in ("channel", "start_ms", "end_ms") if key in turn}):
        return Clip(audio.strip())
    try:
        return CaseTurn.model_validate({"audio": audio, **stretch}).clip
    except ValidationError:
        return None


def _duplicate_ids(cases: list[Any], place: Callable[[int], str]) -> Iterator[tuple[int, str]]:
    first: dict[str, int] = {}
    for index, case_id in _typed(cases, "id"):
        if first.setdefault(case_id, index) != index:
            yield index, f"duplicate id, first used by {place(first[case_id])}; give each case its own"


def _mixes_agents(file: SuiteFile) -> bool:
    kinds = {type(variant.under_test) for variant in file.variants.values()}
    return kinds != {type(file.suite.agent or file.suite.pipeline)}


def _contradictions(file: SuiteFile) -> Iterator[str]:
    suite = file.suite
    if suite.agent and any("pipeline" in each.model_fields_set for each in (suite, *suite.variants)):
        yield "pipeline: a suite tests a pipeline or calls an agent, not both; remove one"
    if suite.agent and suite.intelligibility:
        yield "intelligibility: checks a pipeline's voice against its text; remove it, or use agent.stt"
    if _mixes_agents(file):
        yield "variants: each must test the same kind of agent as the suite; move what they share to `agent`"
    if suite.mode != "live" and not suite.mock_events:
        yield f"mock_events: is required in {suite.mode} mode; name the fixture"
    for section, listed in (("variants", suite.variants), ("conditions", suite.conditions)):
        for name, count in Counter(item.name for item in listed).items():
            if count > 1:
                yield f"{section}: the name {name} is used {count} times; give each its own"
    if suite.judge and not suite.output.include_transcripts and not _judges_only_replies(suite):
        yield "judge: the judge reads transcripts; set output.include_transcripts to true"
    yield from gate_problems(suite.gates, file.variants, file.conditions, suite.cases)
    if (turns := file.turn_count) > MAX_TURNS:
        yield f"execution.repetitions: makes {turns:,} turns, over the limit of {MAX_TURNS:,}; lower it"


def _judges_only_replies(suite: Suite) -> bool:
    """Whether the judge reads only replies. Those come from the capture, so the report can stay redacted."""
    expects = [suite.expect, *(turn.expect for case in suite.cases for turn in case.all_turns)]
    expects += (each for case in suite.cases for each in (case.greeting, case.outcome))
    gated = suite.judge and (suite.judge.min_intent_accuracy, suite.judge.min_entity_score) != (None, None)
    return not gated and any(expect and expect.judge for expect in expects)
