import os
import re
import subprocess

import pytest
import yaml

from voice_eval_pipeline_tests.project import CHECKOUT, COMMAND, read_json

pytestmark = pytest.mark.slow

JOBS = yaml.safe_load((CHECKOUT / "docs/examples/github-actions.yml").read_text())["jobs"]


def shell(commands, **environment):
    environment |= {"PATH": f"{COMMAND.parent}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "step.md"}
    done = subprocess.run(["bash", "-e"], input="\n".join(commands), text=True, env=os.environ | environment)
    return done.returncode


def steps(job):
    return [step["run"] for step in JOBS[job]["steps"] if "run" in step and step.get("name") != "Install"]


def test_the_pull_request_job_needs_no_key_and_catches_a_dearer_suite(project, vendor):
    project.suite()
    (setup,) = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/ci.md").read_text(), re.S)
    assert shell([setup]) == 0
    assert shell(steps("replay"), SARVAM_API_KEY="") == 0
    assert (project.folder / "step.md").read_text().startswith("## support: passed")
    project.suite(pricing={"tts_inr_per_10k_characters": 300})
    assert shell(steps("replay"), SARVAM_API_KEY="") == 1
    assert read_json(project.out / "comparison/report.json")["gate_status"] == "failed"
    assert len(vendor.heard) == 1


def test_the_scheduled_job_measures_live(project, vendor):
    project.suite()
    assert shell(steps("live")) == 0
    assert "**Live run.**" in (project.folder / "step.md").read_text()
