"""Errors of the Hub's client: wait out those that pass, and give the others a cause and a remedy."""

import logging

import httpx2 as httpx
from huggingface_hub import constants, errors
from huggingface_hub.utils import parse_ratelimit_headers
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt

from hf_ka.errors import first_line

logger = logging.getLogger(__name__)

ATTEMPTS = 7  # the pauses between them double, and add up to two minutes
_LONGEST_PAUSE = 301  # seconds; the Hub's rate limits start again every five minutes
_LASTING_SERVER_FAULTS = (501, 505, 507)
_MAX_DETAIL = 300  # characters of the client's own message


def _may_pass(error: BaseException) -> bool:
    if not isinstance(error, errors.HfHubHTTPError):
        return False
    status = error.response.status_code
    return status == 429 or (status >= 500 and status not in _LASTING_SERVER_FAULTS)


def _pause(attempt: RetryCallState) -> float:
    """The seconds to wait before the next attempt."""
    error = attempt.outcome.exception() if attempt.outcome else None
    assert isinstance(error, errors.HfHubHTTPError)
    response = error.response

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


def explain_failure(error: BaseException, repo_id: str, token: str | None) -> str:
    """Say why an upload failed, without ever showing the token."""
    message = _cause_and_remedy(error, repo_id)
    secret = (token or "").strip()
    if secret:
        message = message.replace(secret, "***")
    return message


def _cause_and_remedy(error: BaseException, repo_id: str) -> str:
    if isinstance(error, errors.HFValidationError):
        return f"{repo_id!r} is no name for a Hub repository. Write it as user/model, in letters, digits, - _ and ."
    if constants.HF_HUB_OFFLINE:
        return "Offline mode is on, so nothing can be uploaded. Unset HF_HUB_OFFLINE."

    # The client wraps a failed transfer in a plain RuntimeError.
    if isinstance(error, RuntimeError) and error.__cause__:
        error = error.__cause__
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", None)
    detail = _detail(error)

    if status == 401 or isinstance(error, errors.LocalTokenNotFoundError):
        return f"The Hub wants a valid token for {repo_id}. Log in with `hf auth login`, or set HF_TOKEN."
    if status in (403, 404):
        return f"The Hub refused to write to {repo_id} ({detail}). Check the name, and that the token may write there."
    if isinstance(error, httpx.LocalProtocolError | UnicodeEncodeError):
        return "The token holds characters that no token has. Copy it again, or log in with `hf auth login`."
    if isinstance(error, httpx.TransportError):
        return f"The Hub cannot be reached ({detail}). Check the network, and repeat the upload."
    return f"The upload to {repo_id} failed ({detail}). What was committed stays; repeat the upload to send the rest."


def _detail(error: BaseException) -> str:
    """What the server said, or else what the client said, on one line."""
    server_message = getattr(error, "server_message", None)
    client_message = " ".join(str(error).split())[:_MAX_DETAIL]
    return server_message or client_message or first_line(error)
