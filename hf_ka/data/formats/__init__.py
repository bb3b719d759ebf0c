"""One reader per file format. Each yields unchecked rows and records its choices in the job's report."""
