"""Give the errors of an upload a cause and a remedy."""

import httpx2 as httpx
from huggingface_hub import constants, errors

from hf_ka.errors import first_line

_MAX_DETAIL = 300  # characters of the client's own message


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
