"""One request to a server that speaks OpenAI's chat completions. The `openai` client does the retrying."""

import json
import os
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx2 as httpx

from hf_ka.errors import HfKaError, first_line
from hf_ka.files import JsonObject
from hf_ka.terminal import printable

RETRIES = 8  # the pauses between them add up to about 40 seconds, unless the server asks for longer ones

_NO_KEY = "none"  # the client insists on a key, and would otherwise send OPENAI_API_KEY
_SENT_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent", "authorization"}
_BAD_REQUEST = (400, 413, 422)
_MAX_DETAIL = 300  # characters of the server's own message


class Answer(NamedTuple):
    content: str
    complete: bool  # the model stopped by itself


class RequestRefused(HfKaError):
    """The server will not answer this request. It may answer others: the sentence may be too long for it."""


class ChatClient:
    """Threads may share one. No error that it raises holds the key."""

    def __init__(self, endpoint: str, api_key_env: str | None) -> None:
        try:
            import openai
        except ImportError as error:
            raise HfKaError("A served teacher needs the `openai` extra. Run: pip install openai") from error

        self._server = f"The server at {urlsplit(endpoint).netloc}"
        self._key = _read_key(api_key_env) if api_key_env else None
        sent_key = self._key or _NO_KEY

        # A redirect would take the user's text to an address that they did not name.
        transport = openai.DefaultHttpxClient(
            follow_redirects=False, event_hooks={"request": [_drop_other_headers], "response": [_mark_spent_credit]}
        )
        self._client = openai.OpenAI(
            base_url=endpoint.rstrip("/").removesuffix("/chat/completions"),
            api_key=sent_key,
            default_headers={"Authorization": f"Bearer {sent_key}"},
            max_retries=RETRIES,
            http_client=transport,
        )

    def ask(self, request: JsonObject) -> Answer:
        """The server's answer to the body of a request."""
        import openai

        # The client's errors quote the server, which may quote the key. So they are not chained to ours.
        try:
            reply = self._client.post("/chat/completions", body=request, cast_to=str)
        except openai.APIStatusError as error:
            raise self._failure(error.response) from None
        except openai.APIError as error:
            cause = self._quotable(first_line(error.__cause__ or error))
            raise HfKaError(f"{self._server} cannot be reached ({cause}). Check that it runs.") from None

        try:
            return _read_answer(reply)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise HfKaError(
                f"{self._server} sent no chat completion ({self._quotable(reply)}). Check the endpoint."
            ) from None

    def close(self) -> None:
        self._client.close()

    def _failure(self, response: httpx.Response) -> HfKaError:
        status = response.status_code
        said = f"{status}: {self._quotable(response.text)}"

        if _is_spent_credit(response):
            return HfKaError(f"{self._server} says that the credit is spent ({said}). The answers so far are kept.")
        if status in (401, 403) and self._key:
            return HfKaError(f"{self._server} refused the key ({said}). Check the variable that api_key_env names.")
        if status in (401, 403):
            return HfKaError(f"{self._server} wants a key ({said}). Name the variable that holds it with api_key_env.")
        if status in _BAD_REQUEST:
            return RequestRefused(f"{self._server} refused the request ({said}).")
        if status in (408, 409, 429) or status >= 500:
            return HfKaError(f"{self._server} keeps failing ({said}). The answers so far are kept; try again later.")
        return HfKaError(
            f"{self._server} answered {said}. Check the model's name, and the endpoint's path (often /v1)."
        )

    def _quotable(self, text: str) -> str:
        if self._key:
            text = text.replace(self._key, "***")
        return printable(" ".join(text.split()))[:_MAX_DETAIL]


def _read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        # What does not look like a variable's name may be the key itself, given by mistake.
        named = f" {variable}" if variable.isupper() and variable.isidentifier() else ""
        raise HfKaError(f"The environment variable{named} that api_key_env names is not set. Put the key in it.")

    if not key.isascii() or not key.isprintable():
        raise HfKaError("The key holds characters that no key has. Copy it again.")
    return key


def _drop_other_headers(request: httpx.Request) -> None:
    """The client adds headers from OPENAI_* variables, which are meant for another server and can be secret."""
    for name in list(request.headers):
        if name not in _SENT_HEADERS:
            del request.headers[name]


def _is_spent_credit(response: httpx.Response) -> bool:
    """Most servers say so with 402. OpenAI's uses 429, as it does for too many requests."""
    return response.status_code == 402 or (response.status_code == 429 and b"insufficient_quota" in response.read())


def _mark_spent_credit(response: httpx.Response) -> None:
    if _is_spent_credit(response):
        response.headers["x-should-retry"] = "false"


def _read_answer(reply: str) -> Answer:
    """Thoughts that come in fields or parts of their own are left behind."""
    choice = json.loads(reply)["choices"][0]
    content = choice["message"].get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part["type"] == "text")

    # JSON can hold half of a character, which no tokenizer takes.
    text = content.encode("utf-8", "replace").decode()
    return Answer(text, complete=choice.get("finish_reason") == "stop")
