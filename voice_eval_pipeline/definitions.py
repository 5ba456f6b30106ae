"""What Dagster loads: the assets, job, schedule and sensors of each file in the suites folder."""

from voice_eval_pipeline.orchestration.project import project_definitions
from voice_eval_pipeline.store.workspace import suites_folder

defs = project_definitions(suites_folder())
