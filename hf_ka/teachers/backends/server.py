"""A language model behind a server that speaks OpenAI's chat completions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager

import torch

from hf_ka import ranks
from hf_ka.errors import HfKaError, TeacherError
from hf_ka.files import JsonObject
from hf_ka.models.directions import Direction
from hf_ka.models.prompting import without_thoughts
from hf_ka.progress import progress
from hf_ka.teachers.backends.protocol import Backend, RequestCost, Translator
from hf_ka.teachers.hashing import hash_values
from hf_ka.teachers.serving.answers import AnswerCache, answers_file
from hf_ka.teachers.serving.client import Answer, ChatClient, RequestRefused
from hf_ka.teachers.spec import TeacherSpec
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

DEFAULT_CONCURRENCY = 8
DEFAULT_PROMPT = (
    "Translate this text from {source_lang} into {target_lang}. Answer with the translation and nothing else.\n\n"
    "{source}"
)

_BYTES_A_TOKEN = 4  # roughly, in the vocabularies of large models
_MOST_ANSWER_TOKENS = 2048  # some servers refuse a request that could outgrow their context
# If a server refuses this many requests before it answers one, the fault is not in the sentences.
_MOST_FIRST_REFUSALS = 16


class ServedModel(Translator):
    def __init__(self, spec: TeacherSpec, client: ChatClient, cache: AnswerCache) -> None:
        self._spec = spec
        self._client = client
        self._cache = cache
        self._has_answered = False

    def translate(self, direction: Direction, texts: Sequence[str]) -> list[str]:
        template = self._spec.prompt_for(direction, DEFAULT_PROMPT)
        requests = {text: self._request(template, text) for text in texts}
        try:
            answers = self._answers(requests)
        except HfKaError as error:
            raise TeacherError(f"The teacher {self._spec.name} failed. {error}") from None

        translations = {text: _translation(text, answer) for text, answer in answers.items()}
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
            answer = self._client.ask(request)
            self._cache.put(request, answer)
        except HfKaError as error:
            if not isinstance(error, RequestRefused):
                failures.append(error)
            raise

        self._has_answered = True
        return answer

    def _report(self, dropped: Counter[str], total: int) -> None:
        if not dropped:
            return

        counts = ", ".join(f"{count} {reason}" for reason, count in sorted(dropped.items()))
        message = f"Dropped {dropped.total()} of {total} answers of {self._spec.name}: {counts}."
        if dropped["cut off"] > total / 2:
            message += " If the model thinks first, turn that off or raise max_tokens with the option extra_body."
        logger.warning("%s", message)


def _translation(source: str, answer: Answer) -> str:
    """Empty if the answer holds none. Of a source of one line it is the first line: a remark may follow."""
    if not answer.complete:
        return ""
    text = without_thoughts(answer.content).strip()
    return text if "\n" in source else text.partition("\n")[0].strip()


def _why_dropped(answer: Answer | None) -> str:
    if answer is None:
        return "refused"
    return "empty" if answer.complete else "cut off"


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
