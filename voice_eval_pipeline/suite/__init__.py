"""The suite file: its model, its loading, case tables and languages. Internal."""
