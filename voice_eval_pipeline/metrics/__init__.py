"""What is measured of a turn and of a cohort. Internal."""
