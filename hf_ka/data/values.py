"""The one place that decides whether a row is kept."""

from collections.abc import Iterator

from hf_ka.data.job import MAX_LINE, Job, Rows

INVISIBLE = "\ufeff\u200b"


def _fault(value: object, side: str) -> str:
    if value is None:
        return f"null or missing {side}"
    if isinstance(value, str):
        return f"blank {side}"
    kind = "a number" if isinstance(value, int | float) and not isinstance(value, bool) else "not text"
    return f"{side} is {kind}"


def checked(rows: Rows, job: Job) -> Iterator[list[bytes]]:
    """Sound rows as UTF-8 without outer white space. Every other row is counted."""
    names = ("source", "target") if len(job.langs) == 2 else ("text",)
    drop = job.report.drop
    for place, values in rows:
        sides = []
        for value, name in zip(values, names, strict=True):
            if not isinstance(value, str) or not (text := value.strip()) or not text.strip(INVISIBLE):
                blank = all(isinstance(other, str) and not other.strip() for other in values)
                drop("blank" if blank else _fault(value, name), place)
                break
            # Fixed-width exports pad with NUL; anywhere else it is a sign of damage.
            if "\0" in text and ("\0" in (text := text.strip("\0").strip()) or not text):
                drop(f"{name} holds a NUL character", place)
                break
            if len(text) > MAX_LINE:
                drop(f"{name} is over {MAX_LINE:,} characters", place)
                break
            try:
                sides.append(text.encode())
            except UnicodeEncodeError:
                drop("bytes that do not decode", place)
                break
        else:
            yield sides
