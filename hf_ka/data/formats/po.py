"""gettext catalogs."""

from pathlib import Path

import polib

from hf_ka.data.job import Job, Rows
from hf_ka.data.text import job_lines


def read(path: Path, job: Job) -> Rows:
    for entry in polib.pofile("\n".join(job_lines(path, job)), encoding="utf-8"):
        if entry.obsolete or entry.fuzzy or entry.msgid_plural or not entry.msgstr:
            job.report.drop("not translated", entry.linenum)
        else:
            yield entry.linenum, (entry.msgid, entry.msgstr)
