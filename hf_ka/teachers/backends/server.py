"""A language model behind a server that speaks OpenAI's chat completions."""

import hashlib
import json
import os
import re
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import httpx2 as httpx
import torch
from filelock import FileLock
from huggingface_hub import constants

from hf_ka import ranks
from hf_ka.errors import HfKaError, TeacherError, first_line
from hf_ka.files import JsonObject
from hf_ka.models.answers import translation_in, without_thoughts
from hf_ka.models.directions import Direction
from hf_ka.progress import progress
from hf_ka.teachers.backends.protocol import Backend, RequestCost, Translator, hash_values
from hf_ka.teachers.spec import TeacherSpec
from hf_ka.terminal import get_logger, printable

logger = get_logger(__name__)

# ----------------------------------------------------------------------------------------------------------------------
# One request. The `openai` client does the retrying.

RETRIES = 8  # the pauses between them add up to about 40 seconds, unless the server asks for longer ones

_NO_KEY = "none"  # the client insists on a key, and would otherwise send OPENAI_API_KEY
_SENT_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
_BAD_REQUEST = (400, 413, 422)
_MAX_DETAIL = 300  # characters of the server's own message


class Answer(NamedTuple):
    content: str
    finish_reason: str

    @property
    def complete(self) -> bool:
        """Whether the model stopped by itself. Together says `eos`, and older versions of TGI `eos_token`."""
        return self.finish_reason in ("stop", "eos", "eos_token")


class RequestRefused(HfKaError):
    """The server will not answer this request. It may answer others: the sentence may be too long for it."""

    def __init__(self, message: str, unsupported_field: str | None = None) -> None:
        super().__init__(message)
        self.unsupported_field = unsupported_field


class ChatClient:
    """Threads may share one. No error that it raises holds the key."""

    def __init__(self, endpoint: str, api_key_env: str | None) -> None:
        try:
            import openai
        except ImportError as error:
            raise HfKaError("A served teacher needs the `openai` extra. Run: pip install openai") from error

        address = urlsplit(endpoint)
        self._server = f"The server at {address.netloc}"
        self._key = _read_key(api_key_env) if api_key_env else None
        sent_key = self._key or _NO_KEY
        # Only Azure's deployment addresses have a query, and they take the key in a header of their own.
        key_header = {"api-key": sent_key} if address.query else {"Authorization": f"Bearer {sent_key}"}

        # A redirect would take the user's text to an address that they did not name.
        transport = openai.DefaultHttpxClient(
            follow_redirects=False,
            event_hooks={"request": [partial(_set_headers, key_header)], "response": [_mark_spent_credit]},
        )
        self._client = openai.OpenAI(
            base_url=address._replace(query="").geturl().rstrip("/").removesuffix("/chat/completions"),
            api_key=sent_key,
            default_query=dict(parse_qsl(address.query)),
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
            return RequestRefused(f"{self._server} refused the request ({said}).", _unsupported_field(response))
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


def _set_headers(key_header: dict[str, str], request: httpx.Request) -> None:
    """The client adds headers from OPENAI_* variables, which are meant for another server and can be secret."""
    for name in list(request.headers):
        if name not in _SENT_HEADERS:
            del request.headers[name]
    request.headers.update(key_header)


def _unsupported_field(response: httpx.Response) -> str | None:
    """OpenAI names it in `error.param`. It also names a field whose value is merely too large for one sentence."""
    if not re.search("unsupported|not support", response.text, re.IGNORECASE):
        return None
    try:
        return str(response.json()["error"]["param"])
    except (ValueError, LookupError, TypeError):
        return None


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
    return Answer(text, str(choice.get("finish_reason")))


# ----------------------------------------------------------------------------------------------------------------------
# Every answer of a server, kept on disk from the moment that it arrives, so that nothing is paid for twice.

FORMAT_VERSION = 1
_LOCK_WAIT_SECONDS = 60


def answers_file(fingerprint: str) -> Path:
    """Beside the Hub's cache and outside any run, so that `screen` and every run share a teacher's answers."""
    return Path(constants.HF_ASSETS_CACHE) / "hf-ka" / "answers" / f"v{FORMAT_VERSION}-{fingerprint}.sqlite"


class AnswerCache:
    """Answers by the hash of their request. Threads and processes may share it. The file is made when first needed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def get(self, request: JsonObject) -> Answer | None:
        if not self._path.exists():
            return None
        row = self._execute("SELECT content, finish_reason FROM replies WHERE request = ?", _hash(request))
        return Answer(*row) if row else None

    def put(self, request: JsonObject, answer: Answer) -> None:
        self._execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", _hash(request), *answer)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def _execute(self, statement: str, *values: object) -> tuple[str, str] | None:
        try:
            with self._lock:
                if self._connection is None:
                    self._connection = self._connect()
                return self._connection.execute(statement, values).fetchone()
        except (sqlite3.Error, OSError) as error:
            raise HfKaError(
                f"Its answers cannot be kept in {self._path} ({error}). Make room, or remove the file if it is "
                "damaged, or name another folder with HF_ASSETS_CACHE."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self._path, _LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)

        # With a write-ahead log, a commit survives a kill without waiting for the disk. SQLite does not wait for
        # another process while it sets one up, hence the lock.
        with FileLock(self._path.with_suffix(".lock")):
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute(
                "CREATE TABLE IF NOT EXISTS replies (request BLOB PRIMARY KEY, content TEXT, finish_reason TEXT)"
            )
            _migrate(connection)
        return connection


def _migrate(connection: sqlite3.Connection) -> None:
    """The table `answers` holds no finish reason, and calls some whole answers cut off. Those are asked for again."""
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'answers'").fetchall():
        connection.execute("INSERT OR IGNORE INTO replies SELECT request, content, 'stop' FROM answers WHERE complete")
        connection.execute("DROP TABLE answers")


def _hash(request: JsonObject) -> bytes:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).digest()


# ----------------------------------------------------------------------------------------------------------------------
# The teacher, which asks side by side for the answers that are not on disk, and its back end.

DEFAULT_CONCURRENCY = 8
DEFAULT_PROMPT = (
    "Translate this text from {source_lang} into {target_lang}. Answer with the translation and nothing else.\n\n"
    "{source}"
)

_BYTES_A_TOKEN = 4  # roughly, in the vocabularies of large models
_MOST_ANSWER_TOKENS = 2048  # some servers refuse a request that could outgrow their context
_THINKING_TOKENS = 8192  # a reasoning model's limit counts its thoughts too
_FIELDS_TO_GIVE_UP = ("max_tokens", "temperature")  # OpenAI's reasoning models refuse them; Ollama needs max_tokens
# If a server refuses this many requests before it answers one, the fault is not in the sentences.
_MOST_FIRST_REFUSALS = 16


class ServedModel(Translator):
    def __init__(self, spec: TeacherSpec, client: ChatClient, cache: AnswerCache) -> None:
        self._spec = spec
        self._client = client
        self._cache = cache
        self._has_answered = False
        self._unsupported_fields: set[str] = set()

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        template = self._spec.prompt_for(direction, DEFAULT_PROMPT)
        requests = {text: self._request(template, text) for text in texts}
        try:
            answers = self._answers(requests)
        except HfKaError as error:
            raise TeacherError(f"The teacher {self._spec.name} failed. {error}") from None

        translations = {
            text: translation_in(answer.content, text) for text, answer in answers.items() if answer.complete
        }
        dropped = Counter(_why_dropped(answers.get(text)) for text in requests if not translations.get(text))
        self._report(dropped, len(requests))
        return [translations.get(text, "") for text in texts]

    def request_cost(self, direction: Direction, texts: Iterable[str]) -> RequestCost:
        template = self._spec.prompt_for(direction, DEFAULT_PROMPT)
        unanswered = [text for text in set(texts) if self._cache.get(self._request(template, text)) is None]

        prompt_bytes = sum(len(template.replace("{source}", text).encode()) for text in unanswered)
        source_bytes = sum(len(text.encode()) for text in unanswered)
        return RequestCost(len(unanswered), prompt_bytes // _BYTES_A_TOKEN, source_bytes // _BYTES_A_TOKEN)

    def _request(self, template: str, text: str) -> JsonObject:
        request: JsonObject = {
            "model": self._spec.model,
            "messages": [{"role": "user", "content": template.replace("{source}", text)}],
            "temperature": 0,
            # Vocabularies made for English take several times as many tokens for other languages.
            "max_tokens": min(256 + 2 * len(text.encode()), _MOST_ANSWER_TOKENS),
            **(self._spec.extra_body or {}),
        }
        return {field: value for field, value in request.items() if value is not None}

    def _answers(self, requests: dict[str, JsonObject]) -> dict[str, Answer]:
        """By source: from the cache, and else from the server. Sources that the server refuses are left out."""
        cached = {text: self._cache.get(request) for text, request in requests.items()}
        answers = {text: answer for text, answer in cached.items() if answer is not None}
        if answers:
            self._has_answered = True

        unanswered = {text: request for text, request in requests.items() if text not in answers}
        return answers | self._ask_side_by_side(unanswered)

    def _ask_side_by_side(self, requests: dict[str, JsonObject]) -> dict[str, Answer]:
        answers = {}
        refusals: list[RequestRefused] = []
        failures: list[HfKaError] = []
        concurrency = self._spec.concurrency or DEFAULT_CONCURRENCY
        pool = ThreadPoolExecutor(max(concurrency // ranks.world(), 1))  # the limit is for all processes together
        try:
            sources = {pool.submit(self._ask, request, failures): text for text, request in requests.items()}
            for future in progress(as_completed(sources), desc="Translating", total=len(sources), unit="sentence"):
                try:
                    answers[sources[future]] = future.result()
                except RequestRefused as refusal:
                    refusals.append(refusal)
                    if not self._has_answered and len(refusals) >= min(_MOST_FIRST_REFUSALS, len(requests)):
                        raise
        finally:
            # After a failure nothing more is sent. What is in flight is paid for, so it is awaited and kept.
            pool.shutdown(cancel_futures=True)

        if refusals:
            logger.warning("%s", refusals[0])
        return answers

    def _ask(self, request: JsonObject, failures: list[HfKaError]) -> Answer:
        """The threads share `failures`: one that fails takes its next request before the others hear of it."""
        if failures:
            raise failures[0]

        try:
            answer = self._ask_in_supported_fields(request)
            self._cache.put(request, answer)
        except HfKaError as error:
            if not isinstance(error, RequestRefused):
                failures.append(error)
            raise

        self._has_answered = True
        return answer

    def _ask_in_supported_fields(self, request: JsonObject) -> Answer:
        """The cache knows the answer by the request as it was, so a later run finds it without asking the server."""
        while True:
            body = self._without_unsupported_fields(request)
            try:
                return self._client.ask(body)
            except RequestRefused as refusal:
                field = refusal.unsupported_field
                if field not in _FIELDS_TO_GIVE_UP or field not in body:
                    raise
                self._unsupported_fields.add(field)

    def _without_unsupported_fields(self, request: JsonObject) -> JsonObject:
        body = {field: value for field, value in request.items() if field not in self._unsupported_fields}
        if "max_tokens" in request and "max_tokens" not in body:
            limit = request["max_tokens"]
            if isinstance(limit, int) and "max_tokens" not in (self._spec.extra_body or {}):
                limit += _THINKING_TOKENS
            body.setdefault("max_completion_tokens", limit)
        return body

    def _report(self, dropped: Counter[str], total: int) -> None:
        if not dropped:
            return

        counts = ", ".join(f"{count} {reason}" for reason, count in sorted(dropped.items()))
        message = f"Dropped {dropped.total()} of {total} answers of {self._spec.name}: {counts}."
        if dropped["cut off"] > total / 2:
            message += " If the model thinks first, turn that off or raise max_tokens with the option extra_body."
        logger.warning("%s", message)


def _why_dropped(answer: Answer | None) -> str:
    if answer is None:
        return "refused"
    if not answer.complete:
        return "cut off"
    return "unclear" if without_thoughts(answer.content).strip() else "empty"


class ServerBackend(Backend):
    def accepts(self, spec: TeacherSpec) -> bool:
        return spec.endpoint is not None

    def fingerprint(self, spec: TeacherSpec) -> str:
        """A hash, so that the address stays out of the history, which may be published."""
        return hash_values(str(spec.endpoint).rstrip("/"), spec.model, spec.revision, spec.extra_body)

    @contextmanager
    def load(self, spec: TeacherSpec, device: torch.device) -> Iterator[Translator]:
        client = ChatClient(str(spec.endpoint), spec.api_key_env)
        cache = AnswerCache(answers_file(self.fingerprint(spec)))
        with closing(client), closing(cache):
            yield ServedModel(spec, client, cache)
