import base64
import hashlib
import hmac
import html
import json
import re
import shutil
import threading
from urllib.parse import quote, quote_plus

import pytest
from websockets.sync.server import serve

from voice_eval_pipeline.records.digests import (
    KEY_VARIABLE,
    keyed_text,
    last_digits_only,
    masked_numbers,
    masked_urls,
    without_secrets,
)
from voice_eval_pipeline.suite.config import redact_config
from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.vendor import turn

OTP = "482913"
PLAIN = hashlib.sha256(OTP.encode()).hexdigest()


KEY, OTHER_KEY = "a long random secret", "another secret, as long"


def test_a_digest_is_the_hmac_of_the_plain_one_and_keeps_the_key_that_it_has(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\n")
    signed, key_id = keyed_text(PLAIN)
    assert signed == hmac.new(KEY.encode(), PLAIN.encode(), "sha256").hexdigest()
    monkeypatch.setenv(KEY_VARIABLE, OTHER_KEY)
    assert keyed_text(signed, key_id) == keyed_text(f"hmac-{key_id}:{signed}") == (signed, key_id)
    assert keyed_text(PLAIN)[1] != key_id


def test_a_data_folder_makes_one_private_key_and_keeps_it_past_retention(project, monkeypatch):
    suite = project.mock_suite([SPOKEN], [turn(OTP)], retention={"private_days": 0})
    first = project.run(suite)[1]
    project.age_private_files(400)
    project.cli("prune")
    second = project.run(suite)[1]
    monkeypatch.setenv("VOICE_EVAL_DATA", "elsewhere")
    third = project.run(suite)[1]
    digests = [report["results"][0]["transcript"]["sha256"] for report in (first, second, third)]
    assert digests[0] == digests[1] == first["config"]["cases"][0]["reference"]["sha256"] != digests[2]
    assert re.fullmatch("[0-9a-f]{64}", digests[0])
    assert PLAIN not in json.dumps([first, second, third])
    assert (project.data / "private/.digest-key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("key", ["1", "secret", "a" * 40, "1212121212121212"])
def test_a_key_that_could_be_guessed_is_refused_before_any_request(project, vendor, monkeypatch, key):
    monkeypatch.setenv(KEY_VARIABLE, key)
    done = project.cli("run", project.suite(), "--out", "out")
    assert (done.returncode, vendor.calls, "could be guessed" in done.stderr) == (2, [], True)


SPOKEN = {"reference": OTP, "entities": [OTP], "context": OTP}


def test_no_plain_digest_of_text_is_written_even_of_an_earlier_capture(project, vendor, monkeypatch):
    vendor.default = turn(OTP)
    suite = project.suite([SPOKEN])
    monkeypatch.setenv(KEY_VARIABLE, "off")
    project.run(suite)
    plain = set(
        re.findall(r'"(?:sha256|fingerprint)": ?"(?:v2-)?(\w+)"', (project.out / "report.json").read_text())
    )
    assert PLAIN in plain
    shutil.copy(project.out / "report.json", "plain.json")
    monkeypatch.delenv(KEY_VARIABLE)
    project.run(suite, "--resume")
    project.cli("baseline", suite, "--promote", "plain.json")
    written = [*project.out.iterdir(), project.data / "support/baseline/live.json"]
    monkeypatch.setenv("VOICE_EVAL_DATA", "fresh")
    project.run(suite, out=project.folder / "second")
    written += (path for path in (project.folder / "fresh/support").rglob("*") if path.is_file())
    everything = b"".join(path.read_bytes() for path in written if path.parent.name != "captures")
    assert (len(vendor.heard), [digest for digest in plain if digest.encode() in everything]) == (2, [])


@pytest.mark.parametrize(
    ("before", "after", "can_tell"),
    [
        ("", "", True),
        ("off", "", True),
        ("off", KEY, True),
        (KEY, KEY, True),
        (OTHER_KEY, KEY, False),
        ("", KEY, False),
        (KEY, "off", False),
    ],
)
def test_a_comparison_sees_a_changed_text_or_says_that_it_cannot(
    project, monkeypatch, before, after, can_tell
):
    for key, context in ((before, "one"), (after, "two")):
        monkeypatch.setenv(KEY_VARIABLE, key)
        project.run(suite := project.mock_suite([{"context": context}], [turn()]))
        project.cli("baseline", suite, "--promote", "latest")
    comparison = read_json(project.out / "comparison.json")
    assert [change["path"] for change in comparison["config_diff"]] == ["cases.context"] * can_tell
    assert any(KEY_VARIABLE in warning for warning in comparison["warnings"]) != can_tell


def test_reports_of_two_machines_are_compared_on_a_third_without_false_changes(project, monkeypatch):
    shutil.copy(project.suites / "clip.wav", project.suites / "9876543210.wav")
    for machine, context in (("a", "one"), ("b", "three")):
        monkeypatch.setenv("VOICE_EVAL_DATA", f"data-{machine}")
        case = SPOKEN | {"context": context, "audio": "9876543210.wav", "start_ms": 0.12345678901}
        project.run(project.mock_suite([case], [turn(OTP)]), out=project.folder / machine)
    monkeypatch.setenv("VOICE_EVAL_DATA", "data-c")
    assert project.cli("compare", "a", "b", "--out", "out").returncode == 0
    comparison = read_json(project.out / "report.json")
    assert [change["path"] for change in comparison["config_diff"]] == ["cases.context"]
    assert any("seen only if it changed the text's length" in warning for warning in comparison["warnings"])
    assert not (project.folder / "data-c").exists()


def test_a_baseline_with_digests_in_the_form_of_release_1_1_still_shows_a_changed_text(project, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    project.run(project.mock_suite([{"context": "one"}], [turn()]))
    report = (project.out / "report.json").read_text()
    old, count = re.subn(
        r'"sha256": ?"(\w+)"([^{}]*?),\s*"key_id": ?"(\w+)"', r'"sha256":"hmac-\3:\1"\2', report
    )
    assert (count > 3, "key_id" in old) == (True, False)
    (project.folder / "old.json").write_text(old)
    project.run(project.mock_suite([{"context": "two"}], [turn()]))
    project.cli("compare", "old.json", "out", "--out", "compared")
    comparison = read_json(project.folder / "compared/report.json")
    assert [change["path"] for change in comparison["config_diff"]] == ["cases.context"]
    assert not any(KEY_VARIABLE in warning for warning in comparison["warnings"])


@pytest.mark.parametrize("flags", [[], ["--include-transcripts"]])
def test_what_is_passed_on_to_a_vendor_is_never_shown_but_its_change_is(project, flags):
    for name, secret in (("before", "hunter2"), ("after", "hunter3")):
        llm = {"extra_body": {"metadata": {"token": secret}, "user": 9876543210}}
        variants = [{"name": "a"}, {"name": "b", "pipeline": {"llm": {"temperature": 1}}}]
        suite = project.mock_suite([{}], [turn()], pipeline={"llm": llm}, variants=variants)
        project.run(suite, *flags, out=project.folder / name)
    project.cli("compare", "before", "after", "--out", "out")
    written = [path for path in project.folder.rglob("*") if path.is_file() and path.parent != project.suites]
    assert [path for path in written if re.search(b"hunter|9876543210", path.read_bytes())] == []
    changed = {change["path"] for change in read_json(project.out / "report.json")["config_diff"]}
    assert "pipeline.llm.extra_body.metadata.sha256" in changed
    assert "user" not in str(changed)


def test_the_options_of_a_plugin_that_transcribes_calls_are_digests_too():
    redacted = redact_config({"agent": {"stt": {"options": {"keyterms": ["Asha Rao"]}}}})
    assert "Asha" not in str(redacted)
    assert redact_config(redacted) == redacted


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        (
            "twilio wss://a.example:8443/twilio/media-stream/hunter",
            "twilio wss://a.example:8443/twilio/media-stream/…",
        ),
        ("https://a.example/v1beta/openai", "https://a.example/v1beta/openai"),
        ("https://me:pw@a.example/ws_9f3k/ws?call=7&sig=x", "https://…@a.example/…/ws?call=…&…=…"),
        ("sip:+919876543210@pbx.example;token=x", "sip:…@pbx.example;…=…"),
        ("C:/calls/a.wav", "C:/calls/a.wav"),
    ],
)
def test_an_address_shows_only_its_host_and_the_usual_words_of_a_route(typed, shown):
    assert masked_urls(typed) == masked_urls(shown) == shown


@pytest.mark.parametrize(
    "number", ["9876543210", "+919876543210", "+91 98765 43210", "98765-43210", "08041233210"]
)
def test_a_phone_number_is_taken_out_of_a_name(number):
    masked = masked_numbers(f"may/in_{number}_a.wav")
    assert re.fullmatch(r"may/in_\[[a-p]{12}\]_a\.wav", masked)
    assert masked_numbers(masked) == masked != masked_numbers("may/in_9876543211_a.wav")
    assert last_digits_only(f"in_{number}_a") == "in_xxxxxx3210_a"


@pytest.mark.parametrize(
    "name", ["common_voice_hi_23795238", "10011266027513218401", "1767225600", "2026-01-02"]
)
def test_other_numbers_stay_in_an_id(name):
    assert last_digits_only(name) == name


SECRET = "s3c/r+t &=é9"


@pytest.mark.parametrize(
    "echoed",
    [
        SECRET,
        quote(SECRET, safe=""),
        quote(quote(SECRET)).lower(),
        quote_plus(SECRET),
        html.escape(SECRET),
        json.dumps(SECRET).replace("/", "\\/"),
        *(quote(base64.b64encode(f"{user}:{SECRET}".encode())) for user in ("a", "ab", "abc")),
    ],
)
def test_a_secret_is_found_however_a_server_repeats_it(echoed):
    assert re.fullmatch(
        r"denied: \S{0,7}\[key\]\S{0,7} here", without_secrets(f"denied: {echoed} here", [SECRET])
    )


def test_tokens_phone_numbers_and_tools_reach_no_report_and_not_dagster(project, vendor, monkeypatch):
    shutil.copy(project.suites / "clip.wav", project.suites / "in_9876543210.wav")
    (project.suites / "cases.csv").write_text("audio,reference,speech_end_ms\nin_9876543210.wav,hello,250\n")
    tool = {
        "name": "pay",
        "description": "hunter2",
        "parameters": {"properties": {"to": {"description": "hunter2", "enum": [9876543210]}}},
    }
    llm = {"tools": [tool], "base_url": f"http://{vendor.address}/hunter2"}
    suite = project.suite(pipeline={"llm": llm})
    suite.write_text(json.dumps(read_json(suite) | {"cases": "cases.csv"}))
    project.cli("materialize", suite)
    agent = {"protocol": "exotel", "url": f"ws://{vendor.address}/ws/hunter2", "price": "free"}
    agent |= {"caller_number": "09876543210", "called_number": "+919876543210"}
    project.cli("materialize", project.suite([{"audio": "in_9876543210.wav"}], file="calls", agent=agent))
    assert project.latest()["results"][0]["case_id"] == "in_xxxxxx3210"
    assert project.latest(suite="calls")["config"]["agent"]["url"] == f"ws://{vendor.address}/ws/…"
    stored = [path for path in project.data.rglob("*") if path.is_file() and "private" not in path.parts]
    assert any("dagster" in path.parts for path in stored)
    assert [path for path in stored if re.search(b"hunter2|9876543210", path.read_bytes())] == []


def test_what_an_agents_error_page_repeats_is_taken_out_even_with_transcripts(project, monkeypatch):
    def refuse(connection, request):
        return connection.respond(403, f"no entry to {request.path} for {request.headers['Authorization']}")

    monkeypatch.setenv("AUTH", "account:t0ken/of+mine")
    monkeypatch.setenv("PIN", "open sesame/42")
    with serve(print, "127.0.0.1", 0, process_request=refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}/ws/hunter2"
        agent = {"protocol": "exotel", "url": url, "price": "free", "auth_env": "AUTH"}
        suite = project.suite(agent=agent | {"parameters": {"pin": {"env": "PIN"}}})
        _, report = project.run(suite, "--include-transcripts")
    detail = report["results"][0]["error"]["detail"]
    assert re.fullmatch(r"no entry to /ws/\[key\]\?\S*pin=\[key\]\S* for Basic \[key\].{0,3}", detail)
    assert "hunter2" not in json.dumps(report)
