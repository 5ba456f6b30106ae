"""The work of the commands that are not Dagster assets. Internal."""
