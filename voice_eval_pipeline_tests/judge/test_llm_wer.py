import json

import pytest

FORGIVEN = {("colour", "color"), ("playlist", "play list")}


@pytest.fixture
def rescore(judge, server):
    def respond(request):
        span = request.question["reference"], request.question["prediction"]
        return server.says("?" if "garbled" in span else {"reasoning": "", "equivalent": span in FORGIVEN})

    def run(*pairs):
        server.respond = respond
        judge.table = judge.table.with_name("llm-wer.jsonl")
        rows = [{"transcription": said, "prediction": heard, "language": "en-IN"} for said, heard in pairs]
        judge.table.write_text("\n".join(map(json.dumps, rows)))
        code = judge(None, "--metric", "llm-wer")
        return code, judge.rows("llm_wer.csv")

    return run


def rates(rows):
    return [(float(row["original_wer"]), float(row["corrected_wer"])) for row in rows]


def test_only_equivalent_spans_are_forgiven_and_each_is_asked_once(rescore, server):
    code, rows = rescore(("The colour is red.", "the color is bread"), ("my colour", "my color"))
    assert (code, rates(rows), len(server.requests)) == (0, [(0.5, 0.25), (0.5, 0)], 2)
    assert (rows[0]["corrected_reference"], rows[0]["corrected_prediction"]) == (
        "the colour is red",
        "the colour is bread",
    )
    assert (float(rows[1]["original_cer"]), float(rows[1]["corrected_cer"])) == (1 / 9, 0)


def test_a_split_word_is_one_span(rescore):
    assert rates(rescore(("open my playlist", "open my play list"))[1]) == [(0.5, 0)]


def test_insertions_and_deletions_stay_errors_and_no_rate_passes_one(rescore, server):
    _, rows = rescore(("stop", "stop it right now"), ("stop it", ""), ("", "hello"), ("", ""))
    assert (rates(rows), server.requests) == ([(0.75, 0.75), (1, 1), (1, 1), (0, 0)], [])


def test_a_row_with_an_unjudged_span_counts_in_neither_mean(rescore, judge):
    code, rows = rescore(("my colour", "my color"), ("colour is red", "color is garbled"))
    assert (code, rates(rows)) == (3, [(0.5, 0), (2 / 3, -1)])
    summary = judge.summary
    assert (summary["valid_samples"], summary["original_wer"], summary["corrected_wer"]) == (1, 0.5, 0)
