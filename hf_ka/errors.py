"""Errors that a user can mend. The command line prints them without a traceback."""

SEED_LIMIT = 2**32


class HfKaError(ValueError):
    """A mistake in the input, such as a missing file or an unknown language. It is a `ValueError`.

    Args:
        *args: The message, which gives the cause and the remedy.

    Example:
        >>> from hf_ka import HfKaError, load_parallel
        >>> try:
        ...     pairs = load_parallel("data/train", "en", "de")
        ... except HfKaError as error:
        ...     print(error)
    """


class TeacherError(HfKaError):
    """One teacher is unusable; the run can go on without it."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def check_seed(name: str, seed: int) -> None:
    """Refuse a seed that NumPy would."""
    if not 0 <= seed < SEED_LIMIT:
        raise HfKaError(f"{name} must be from 0 to {SEED_LIMIT - 1}, not {seed}.")
