import pytest

from voice_eval_pipeline.suite import yaml_reader

HINDI = "cases:\n  - id: a\n    audio: a.wav\n    reference: मेरा बिल\n"


@pytest.mark.parametrize("typed", ["no", "007", "0123", "1.50", "1e3", "12:30", "2026-01-02", "NA", ".nan"])
def test_unquoted_text_stays_as_typed(load, typed):
    text = f"cases:\n- id: {typed}\n  audio: a.wav\n  reference: {typed}\n  entities: [{typed}]"
    (case,) = load(text).suite.cases
    assert (case.id, case.reference, case.entities[0].value) == (typed, typed, typed)


def test_numbers_and_switches_take_their_type_from_the_key(load):
    suite = load("execution: {repetitions: 010, budget_inr: 1_000}\noutput: {retain_audio: yes}").suite
    assert (suite.execution.repetitions, suite.execution.budget_inr) == (10, 1000)
    assert suite.output.retain_audio is True


@pytest.mark.parametrize(
    "saved",
    [
        HINDI.encode("utf-8-sig"),
        HINDI.encode("utf-16"),
        HINDI.replace("\n", "\r\n").encode(),
        f"---\n{HINDI}---\n".encode(),
    ],
    ids=["bom", "utf-16", "crlf", "markers"],
)
def test_a_file_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved).suite == load(HINDI).suite


def test_a_merge_gives_way_to_own_keys_and_to_earlier_merges(load):
    cases = load("""
        cases:
          - &first {id: a, audio: a.wav, reference: one}
          - &second {id: b, audio: b.wav, reference: two, tags: x}
          - {<<: [*first, *second], id: c}
        """).suite.cases
    assert (cases[2].id, cases[2].reference, cases[2].tags) == ("c", "one", ("x",))


@pytest.mark.parametrize(
    ("typed", "values"),
    [("['22,000']", ["22,000"]), ("[22, 100]", ["22", "100"]), ("[a,b,4821,500]", ["a", "b", "4821", "500"])],
)
def test_commas_that_are_beyond_doubt(load, typed, values):
    (case,) = load(f"cases: [{{id: a, audio: a.wav, reference: x, entities: {typed}}}]").suite.cases
    assert [entity.value for entity in case.entities] == values


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name: a\nname: b", "line 2: the key name appears twice"),
        ("cases: [{entities: [₹22,000]}]", "one number or two?"),
        ("name: a\n---\nname: b", "a second document"),
        ("name: !important", "as a tag"),
        ("name: *121#", "put quotes"),
        ("name: *later", "no anchor"),
        ("name: {{a}}", "a key must be plain text"),
        ("gates: {<<: 1}", "merges mappings only"),
        ("gates:\n\tby_tag: {}", "line 2, column 1"),
        ("name: a\x07", "control character"),
        ("name: " + "[" * 40 + "]" * 40, "nested more than 32 deep"),
        ("name: caf\xe9".encode("cp1252"), "save the file as UTF-8"),
        (b"", "is not a suite"),
        (b"- id: a", "is not a suite"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else None,
)
def test_a_refusal_names_its_cause(problems, text, cause):
    (problem,) = problems(text)
    assert cause in problem


def test_aliases_that_multiply_are_refused(problems):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    assert "aliases expand to over 2,000,000 values" in problems(f"a0: &a0 x\n{levels}")[0]


def test_an_oversized_file_is_refused(problems, monkeypatch):
    monkeypatch.setattr(yaml_reader, "MAX_BYTES", 10)
    assert "larger than the limit" in problems(HINDI)[0]


@pytest.mark.parametrize(
    "case",
    [
        "{id: a, audio: a.wav, reference: yes, my pin is secret}",
        "{id: a, audio: a.wav, reference: yes, pin secret, pin secret}",
        "{id: a, audio: a.wav, reference: pin: secret}",
        "{id: a, audio: a.wav, reference: [my pin is secret]}",
        "{id: a, audio: a.wav, reference: x, language: my pin is secret}",
    ],
)
def test_no_message_quotes_a_callers_words(problems, case):
    assert "secret" not in " ".join(problems(f"cases: [{case}]"))


def test_a_generous_limit_is_not_allocated(load, monkeypatch):
    monkeypatch.setattr(yaml_reader, "MAX_BYTES", 2**60)
    assert load(HINDI).suite.cases[0].reference == "मेरा बिल"
