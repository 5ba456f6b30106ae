"""Dagster's side of the steps: assets, checks, jobs, schedules and sensors. Internal."""

import warnings

import dagster as dg

# Backfill and freshness policies are marked beta; the pinned Dagster range is tested with them.
warnings.filterwarnings("ignore", category=dg.BetaWarning)
warnings.filterwarnings("ignore", category=dg.PreviewWarning)
