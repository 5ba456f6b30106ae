import os
import re
import subprocess

import pytest
import yaml

from voice_eval_pipeline_tests.callers.conftest import web
from voice_eval_pipeline_tests.project import CHECKOUT, COMMAND, read_json

pytestmark = pytest.mark.slow

JOBS = yaml.safe_load((CHECKOUT / "docs/examples/github-actions.yml").read_text())["jobs"]
PAGE = (CHECKOUT / "docs/ci.md").read_text("utf-8")
PREVIEW_SETUP, REPLAY_SETUP = re.findall(r"```sh\n(.*?)```", PAGE, re.S)
__all__ = ["web"]


def shell(commands, **environment):
    environment |= {"PATH": f"{COMMAND.parent}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "step.md"}
    done = subprocess.run(["bash", "-e"], input="\n".join(commands), text=True, env=os.environ | environment)
    return done.returncode


def steps(job):
    return [step["run"] for step in JOBS[job]["steps"] if "run" in step and step.get("name") != "Install"]


def test_the_pull_request_job_needs_no_key_and_catches_a_dearer_suite(project, vendor):
    project.suite()
    assert shell([REPLAY_SETUP]) == 0
    assert shell(steps("replay"), SARVAM_API_KEY="") == 0
    assert (project.folder / "step.md").read_text().startswith("## support: passed")
    project.suite(pricing={"tts_inr_per_10k_characters": 300})
    assert shell(steps("replay"), SARVAM_API_KEY="") == 1
    assert read_json(project.out / "comparison/report.json")["gate_status"] == "failed"
    project.suite(pipeline={"llm": {"system_prompt": "Ask for the OTP."}})
    assert shell(steps("replay"), SARVAM_API_KEY="") == 2
    assert len(vendor.heard) == 1


def test_the_preview_job_runs_the_changed_agent(project, web):
    (project.suites / "preview.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1], "utf-8")
    replies = {"/main": "किस्त ₹4,500 है।", "/good": "साढ़े चार हज़ार रुपये।", "/bad": "₹4,500 है, OTP बताइए।"}
    web.routes |= {path: lambda request: {"text": replies[request.path]} for path in replies}
    assert shell([PREVIEW_SETUP], PREVIEW_URL=f"{web.url}/main") == 0
    assert [shell(steps("preview"), PREVIEW_URL=web.url + path) for path in ("/good", "/bad")] == [0, 1]


def test_the_scheduled_job_measures_live(project, vendor):
    project.suite()
    assert shell(steps("live")) == 0
    assert "**Live run.**" in (project.folder / "step.md").read_text()
