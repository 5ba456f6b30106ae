"""CSV, XLSX and JSONL as people save them. Internal."""
