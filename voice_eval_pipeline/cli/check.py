"""`check`, which is a new user's first call to a vendor."""

from typing import Annotated

import typer

from voice_eval_pipeline.cli.benchmark import SuitePath
from voice_eval_pipeline.errors import ExitCode


def check(
    suite: SuitePath,
    include_transcripts: Annotated[
        bool,
        typer.Option("--include-transcripts", help="Show vendors' own errors, which may quote a caller."),
    ] = False,
) -> None:
    """Send one short turn through each stage or agent, and say what works and what to fix."""
    from voice_eval_pipeline.cli.terminal import print_json, say
    from voice_eval_pipeline.commands.check import probe_agent
    from voice_eval_pipeline.steps.suite_config import suite_config
    from voice_eval_pipeline.store.workspace import Workspace
    from voice_eval_pipeline.suite.loading import Overrides

    checked, findings = suite_config(suite, Overrides(include_transcripts=include_transcripts)), []
    for warning in checked.warnings:
        say(f"Warning: {warning}")
    for finding in probe_agent(checked, Workspace.from_environment()):
        findings.append(finding)
        lines = [
            finding.problem,
            finding.detail and f"it said: {finding.detail!r}",
            finding.fix,
            *finding.notes,
        ]
        say(
            f"{'FAILS' if finding.problem else 'works'}  {finding.name}", *(f"       {x}" for x in lines if x)
        )
    mode, spent_inr = checked.file.suite.mode, round(sum(finding.spent_inr for finding in findings), 6)
    working = sum(not finding.problem for finding in findings)
    paid = f"₹{spent_inr:,.2f} was spent" if mode == "live" else "this was the simulator, and no vendor"
    say(f"{working} of {len(findings)} work; {paid}.")
    print_json({"mode": mode, "works": working == len(findings), "spent_inr": spent_inr, "checks": findings})
    if working < len(findings):
        raise typer.Exit(ExitCode.INCOMPLETE if any(each.tried for each in findings) else ExitCode.REFUSED)
