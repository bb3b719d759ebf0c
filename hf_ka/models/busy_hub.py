"""Wait out the Hub's rate limits and passing faults, in downloads and in uploads."""

import httpx2 as httpx
from huggingface_hub import errors
from huggingface_hub.utils import parse_ratelimit_headers
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt

from hf_ka.terminal import get_logger

logger = get_logger(__name__)

ATTEMPTS = 7  # the pauses between them double, and add up to two minutes
_LONGEST_PAUSE = 301  # seconds; the Hub's rate limits start again every five minutes
_LASTING_SERVER_FAULTS = (501, 505, 507)


def _response_behind(error: BaseException | None) -> httpx.Response | None:
    if isinstance(error, errors.HfHubHTTPError):
        return error.response

    # transformers wraps the client's errors in a plain OSError. The client's own subclasses follow its own retries.
    if error is not None and type(error) is OSError:
        return _response_behind(error.__cause__)
    return None


def _may_pass(error: BaseException) -> bool:
    response = _response_behind(error)
    if response is None:
        return False
    status = response.status_code
    return status == 429 or (status >= 500 and status not in _LASTING_SERVER_FAULTS)


def _pause(attempt: RetryCallState) -> float:
    """The seconds to wait before the next attempt."""
    response = _response_behind(attempt.outcome.exception() if attempt.outcome else None)
    assert response is not None

    seconds = 2**attempt.attempt_number
    limit = parse_ratelimit_headers(response.headers)
    if response.status_code == 429 and limit is not None:
        seconds = limit.reset_in_seconds + 1
    elif response.headers.get("Retry-After", "").isdecimal():
        seconds = int(response.headers["Retry-After"])
    return min(seconds, _LONGEST_PAUSE)


def _announce(attempt: RetryCallState) -> None:
    logger.warning("The Hub is busy. Trying again in %d seconds.", attempt.upcoming_sleep)


# For a function that may be repeated: the Hub can fail after it has done what was asked.
outlasts_busy_hub = retry(
    retry=retry_if_exception(_may_pass),
    wait=_pause,
    stop=stop_after_attempt(ATTEMPTS),
    before_sleep=_announce,
    reraise=True,
)
