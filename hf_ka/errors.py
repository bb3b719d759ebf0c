"""Errors that a user can mend. The command line prints them without a traceback."""


class HfKaError(ValueError):
    """A mistake in the input. The message gives the cause and the remedy."""


class TeacherError(HfKaError):
    """One teacher is unusable; the run can go on without it."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
