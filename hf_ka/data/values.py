"""The one place that decides whether a row is kept."""

from collections.abc import Iterator, Sequence

from hf_ka.data.job import MAX_LINE, Job, Rows

INVISIBLE = "\ufeff\u200b"  # a byte-order mark and a zero-width space, which `str.strip` leaves


class _Unusable(Exception):
    """One side of a row cannot be used. The message is the reason under which the row is counted."""


def _why_not_text(value: object, side: str) -> str:
    if value is None:
        return f"null or missing {side}"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{side} is a number"
    return f"{side} is not text"


def _encoded(value: object, side: str) -> bytes:
    """One side of a row as UTF-8, without outer white space."""
    if not isinstance(value, str):
        raise _Unusable(_why_not_text(value, side))

    text = value.strip()
    if not text.strip(INVISIBLE):
        raise _Unusable(f"blank {side}")

    if "\0" in text:
        # Fixed-width exports pad with NUL; anywhere else it is a sign of damage.
        text = text.strip("\0").strip()
        if "\0" in text or not text:
            raise _Unusable(f"{side} holds a NUL character")

    if len(text) > MAX_LINE:
        raise _Unusable(f"{side} is over {MAX_LINE:,} characters")

    try:
        return text.encode()
    except UnicodeEncodeError:
        raise _Unusable("bytes that do not decode") from None


def _is_blank(values: Sequence[object]) -> bool:
    return all(isinstance(value, str) and not value.strip() for value in values)


def usable_rows(rows: Rows, job: Job) -> Iterator[list[bytes]]:
    """The sides of each sound row, as UTF-8. Every other row is counted in the report."""
    side_names = ("source", "target") if job.is_parallel else ("text",)

    for place, values in rows:
        try:
            sides = [_encoded(value, side) for value, side in zip(values, side_names, strict=True)]
        except _Unusable as reason:
            job.report.drop("blank" if _is_blank(values) else str(reason), place)
        else:
            yield sides
