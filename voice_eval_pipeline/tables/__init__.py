"""CSV, XLSX, JSONL and Parquet as people save them. Internal."""
