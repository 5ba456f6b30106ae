"""What an earlier report left in the folder that a new one is about to go into."""

from voice_eval_pipeline.steps.run import Run, Source
from voice_eval_pipeline.store.artifacts import earlier_report
from voice_eval_pipeline.store.files import children, remove

# A batch's own notes of what its judge and its baseline found.
JUDGED, COMPARED = "judged.json", "compared.json"
REPLACED = ("report.json", "report.html")


def discard_leftovers(run: Run, sources: dict[str, Source]) -> set[str]:
    """Returns the replies that stay, being of the same captures: their private copies may have expired."""
    staying: set[str] = set()
    if run.file.suite.output.retain_audio and (earlier := earlier_report(run.artifacts.folder)):
        before = earlier.provenance.captures
        same = {code for code in before.keys() & sources if before[code].batch == sources[code].header.batch}
        staying = earlier.replies(same)
    run.artifacts.discard_earlier_run(keep={*staying, *REPLACED})
    for path in children(run.artifacts.latest) if run.artifacts.latest else ():
        if path.name not in REPLACED:
            remove(path)
    for name in (JUDGED, COMPARED):
        remove(run.batch.folder / name)
    return staying
