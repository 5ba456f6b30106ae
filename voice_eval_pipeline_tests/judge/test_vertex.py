import subprocess
import sys
from urllib.parse import parse_qs

import pytest
from google.auth import jwt

import voice_eval_pipeline
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.judge.endpoints import open_endpoint
from voice_eval_pipeline.suite.judge import DEFAULT_VERTEX_MODEL, JudgeSettings

ROWS = [("a", "fine"), ("a", "half"), ("a", "lost")]


@pytest.mark.parametrize(
    ("location", "host", "place"),
    [
        ("", "aiplatform.googleapis.com", "global"),
        ("eu", "aiplatform.eu.rep.googleapis.com", "eu"),
        ("asia-south1", "asia-south1-aiplatform.googleapis.com", "asia-south1"),
    ],
)
def test_the_address_follows_the_location(sign_in, tmp_path, location, host, place):
    endpoint = open_endpoint(JudgeSettings(credentials=sign_in.key_file, location=location), tmp_path)
    assert endpoint.base_url == f"https://{host}/v1/projects/helpline/locations/{place}/endpoints/openapi"
    assert endpoint.model == DEFAULT_VERTEX_MODEL


def test_workers_share_one_token(judge, server, sign_in):
    assert judge(ROWS, "--credentials", sign_in.key_file) == 0
    (grant,) = sign_in.requests
    claims = jwt.decode(parse_qs(grant.body.decode())["assertion"][0], verify=False)
    assert claims["iss"] == "judge@helpline.example"
    assert claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
    sent = {(request.headers["authorization"], request.json["model"]) for request in server.requests}
    assert sent == {("Bearer access-token-1", "google/first")}


def test_a_token_near_its_end_is_renewed(judge, server, sign_in):
    sign_in.lifetime = 60
    judge(ROWS, "--credentials", sign_in.key_file, "--concurrency", "1")
    assert [request.headers["authorization"][-1] for request in server.requests] == ["1", "2", "3"]


def test_a_revoked_key_stops_the_run(judge, server, sign_in):
    sign_in.respond = lambda _: (400, {"error": "invalid_grant"})
    assert (judge(ROWS, "--credentials", sign_in.key_file), server.requests) == (3, [])
    assert "refused the service account's key" in judge.stderr


def test_a_damaged_key_file_is_refused_and_not_quoted(judge, sign_in):
    sign_in.key_file.write_text(sign_in.key_file.read_text().replace("MII", "???"))
    with pytest.raises(InvalidInput, match=r"JSON key file; download it again$"):
        judge(ROWS, "--credentials", sign_in.key_file)


def test_the_python_function_takes_the_replaced_tool_s_arguments(judge, server, sign_in, sheets):
    with pytest.warns(UserWarning, match="1 of 4 rows are unjudged"):
        table, metrics = voice_eval_pipeline.process_dataset_for_intent_entity_evaluation(
            dataset_path=str(judge.write([*ROWS, ("007", "garbled")])),
            reference_col_name="ground_truth",
            predicted_col_name="asr_output",
            audio_filepath_col_name="audio_file",
            creds_path=str(sign_in.key_file),
            language_col_name="language",
            context_col_name="context",
            output_sheet_name="Scores",
            output_worksheet_name="Results",
            ignore_cache=False,
            gemini_location="",
            base_url=server.url,
        )
    assert (list(table["entity_score"]), table["ground_truth"][3]) == ([1, 0.5, 0, -1], "007")
    assert (metrics["intent_accuracy"], metrics["entity_metrics"]["median"]) == (2 / 3, 0.5)
    assert len(sheets.spreadsheet.values["Results"]) == 5
    assert (judge.table.with_name("calls_judged") / "llm_intent_entity.csv").exists()


def test_the_package_and_the_command_import_nothing_heavy():
    heavy = "{'pandas', 'pydantic', 'httpx', 'google.auth', 'openpyxl'}"
    program = f"import sys, voice_eval_pipeline.cli.tables; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
