"""What the user says of a teacher. The back ends read it, and `Teacher` adds what can be done with it."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import torch

from hf_ka.data import CorpusSource
from hf_ka.errors import HfKaError
from hf_ka.languages import same_language, split_pair
from hf_ka.models.codec import Markers
from hf_ka.models.directions import Direction
from hf_ka.models.loading import DeviceMap, TokenizerSource
from hf_ka.models.locating import hub_revision
from hf_ka.models.varieties import full_name


@dataclass(eq=False)
class TeacherSpec:
    """The arguments of `Teacher`, which documents them."""

    model: str | os.PathLike[str] | torch.nn.Module | None = field(default=None, repr=False)
    tokenizer: TokenizerSource | None = field(default=None, repr=False)
    _: KW_ONLY
    revision: str | None = None
    prefix: str | None = None
    source_code: str | None = None
    target_code: str | None = None
    pairs: Sequence[str] | None = None
    prompt: str | None = None
    translations: CorpusSource | None = field(default=None, repr=False)
    name: str = ""
    shuffle: bool = False
    trust_remote_code: bool = False
    dtype: torch.dtype | str | None = None
    device_map: DeviceMap | None = None
    translate: Callable[[list[str]], Sequence[str]] | None = field(default=None, repr=False)
    endpoint: str | None = field(default=None, repr=False)
    api_key_env: str | None = field(default=None, repr=False)
    concurrency: int | None = None
    extra_body: Mapping[str, object] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.model, str | os.PathLike):
            self.model = os.fspath(self.model)
            if self.translations is None and self.endpoint is None and Path(self.model).expanduser().is_file():
                self.translations = self.model
                self.model = None
        self._read_text_options()
        self._check()
        self._check_server()

        if not self.name:
            self.name = f"{self._source_name()} (shuffled)" if self.shuffle else self._source_name()
        self.commit: str | None = None  # on the Hub; known once the teacher has been loaded

    def _read_text_options(self) -> None:
        """On the command line every option is text."""
        if self.pairs is not None:
            self.pairs = self.pairs.split(",") if isinstance(self.pairs, str) else list(self.pairs)
        if self.dtype is not None:
            self.dtype = str(self.dtype).removeprefix("torch.")
        if isinstance(self.concurrency, str) and self.concurrency.isdecimal():
            self.concurrency = int(self.concurrency)
        if self.extra_body is not None:
            self.extra_body = _json_object(self.extra_body)

    def _check(self) -> None:
        given = [source for source in (self.model, self.translations, self.translate) if source is not None]
        if len(given) != 1:
            raise HfKaError("A teacher is a model, a file of translations or a function. Give one of the three.")
        if self.translate is not None and not callable(self.translate):
            raise HfKaError("A teacher's translate is a function from a list of sources to a list of translations.")

        is_loaded_here = isinstance(self.model, str) and self.endpoint is None
        if not is_loaded_here and (self.dtype is not None or self.device_map is not None):
            raise HfKaError("dtype and device_map are for a teacher that is loaded from a Hub id or a folder.")

        for name in ("shuffle", "trust_remote_code"):
            value = getattr(self, name)
            if isinstance(value, str):  # "false" would count as true
                raise HfKaError(f"A teacher's {name} is true or false, not the text {value!r}.")
        if self.prompt is not None and "{source}" not in self.prompt:
            raise HfKaError("A teacher's prompt needs {source} where the sentence goes.")
        for pair in self.pairs or []:
            split_pair(pair)

    def _check_server(self) -> None:
        if self.endpoint is None:
            for name in ("api_key_env", "concurrency", "extra_body"):
                if getattr(self, name) is not None:
                    raise HfKaError(f"A teacher's {name} is for a server. Give its endpoint too.")
            return

        if not isinstance(self.model, str):
            raise HfKaError("A served teacher needs the name that the server has for its model.")
        if not _is_plain_address(str(self.endpoint)):
            raise HfKaError(
                "A teacher's endpoint is an address such as http://localhost:8000/v1, without a password, and with no "
                "query but Azure's ?api-version=. For a key, name the variable that holds it with api_key_env."
            )
        if self.concurrency is not None and not (isinstance(self.concurrency, int) and self.concurrency > 0):
            raise HfKaError(f"A teacher's concurrency is a whole number above 0, not {self.concurrency!r}.")

    def _source_name(self) -> str:
        if self.translate is not None:
            name = getattr(self.translate, "__name__", "")
            if not name.isidentifier():
                raise HfKaError("A run knows a function by its name, and this one has none. Give the teacher a name.")
            return name

        if isinstance(self.model, str):
            return self.model
        if self.model is not None:
            return getattr(self.model, "name_or_path", "") or type(self.model).__name__

        file = self.translations[-1] if isinstance(self.translations, tuple) else self.translations
        return os.fspath(file) if isinstance(file, str | os.PathLike) else "translations"

    @property
    def markers(self) -> Markers:
        return Markers(self.prefix, self.source_code, self.target_code)

    def pin_commit(self, hub_id: str) -> str | None:
        """The Hub commit, resolved once, so that a branch that moves cannot change the teacher within a run."""
        self.commit = self.commit or hub_revision(hub_id, self.revision)
        return self.commit

    def may_teach(self, direction: Direction) -> bool:
        """Whether `pairs` allows it. Rows that a script tokenised may have no known languages, and are allowed."""
        if not self.pairs or not direction.source_lang:
            return True
        return any(
            same_language(source_lang, direction.source_lang) and same_language(target_lang, direction.target_lang)
            for source_lang, target_lang in map(split_pair, self.pairs)
        )

    def require_languages(self, direction: Direction) -> None:
        if not direction.source_lang:
            raise HfKaError(f"The teacher {self.name} needs the languages. Set source_lang and target_lang.")

    def prompt_for(self, direction: Direction, default: str) -> str:
        """Its prompt, or else `default`, with the names of the languages filled in. `{source}` stays."""
        template = self.prompt or default
        languages = {"{source_lang}": direction.source_lang, "{target_lang}": direction.target_lang}
        for placeholder, language in languages.items():
            if placeholder in template:
                self.require_languages(direction)
                template = template.replace(placeholder, full_name(language))
        return template


def _json_object(value: Mapping[str, object] | str) -> dict[str, object]:
    """A copy of a mapping, or what a JSON text holds."""
    try:
        return {**json.loads(value if isinstance(value, str) else json.dumps(dict(value)))}
    except (ValueError, TypeError) as error:
        raise HfKaError('A teacher\'s extra_body is a JSON object, such as {"max_tokens": 4000}.') from error


def _is_plain_address(endpoint: str) -> bool:
    try:
        address = urlsplit(endpoint)
        has_server = bool(address.hostname) and address.port != 0
    except ValueError:
        return False

    may_hold_a_key = "@" in address.netloc or parse_qs(address.query, keep_blank_values=True).keys() - {"api-version"}
    return address.scheme in ("http", "https") and has_server and not may_hold_a_key
