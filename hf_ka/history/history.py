"""`history.json`: what happened to a student, stage by stage. It holds no sentences, so it can be published."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import cast

from hf_ka.errors import HfKaError, first_line
from hf_ka.files import JsonObject, write_json
from hf_ka.history.facts import closing_table
from hf_ka.history.migration import upgraded
from hf_ka.history.run import FORMAT_VERSION, Round, RunKind, RunRecord
from hf_ka.history.stage import Stage, known_fields
from hf_ka.history.verdict import verdict_on
from hf_ka.version import __version__

FILENAME = "history.json"
_OPTIONAL_KEYS = (
    "verdict",
    "unwatched",
    "keep",
    "changes",
    "credits",
    "restores",
    "files",
    "left_out",
    "forgotten",
)  # absent if empty


@dataclass
class History(RunRecord):
    """The record of a run, which can be saved, loaded and printed."""

    def to_dict(self) -> JsonObject:
        """The history as plain dicts, lists, strings and numbers.

        Returns:
            What `history.json` holds.

        Example:
            >>> result.history.to_dict()["stages"][0]["dev"]["bleu"]
        """
        heading = {
            "format_version": FORMAT_VERSION,
            "hf_ka_version": __version__,
            "verdict": verdict_on(self),
            "summary": self.summary(),
        }
        # Through JSON, which turns the enums into plain strings.
        record = json.loads(json.dumps({**heading, **asdict(self, dict_factory=_without_empty_terms)}))

        for part in (record, *record["stages"]):
            for key in _OPTIONAL_KEYS:
                if key in part and part[key] in (None, [], {}):
                    del part[key]
        return record

    @classmethod
    def from_dict(cls, record: JsonObject) -> "History":
        record = upgraded(record)
        values = known_fields(cls, record)
        values["kind"] = RunKind(str(record.get("kind", RunKind.ACCUMULATION)))
        values["stages"] = [Stage.from_dict(stage) for stage in cast(list[JsonObject], record["stages"])]
        values["rounds"] = [
            Round(**known_fields(Round, one) | {"kind": RunKind(str(one["kind"]))})  # type: ignore[arg-type]
            for one in cast(list[JsonObject], record["rounds"])
        ]
        return cls(**values)  # type: ignore[arg-type]

    def as_lineage(self) -> list[JsonObject]:
        """What a run that starts from this student inherits: the earlier histories, and this one without its logs."""
        if not self.stages:
            return list(self.lineage)

        own = self.to_dict()
        del own["lineage"]
        for stage in cast(list[JsonObject], own["stages"]):
            stage["log"] = []
        return [*self.lineage, own]

    def save(self, path: Path) -> None:
        write_json(path, self.to_dict())

    @classmethod
    def load(cls, path: str | Path) -> "History":
        try:
            return cls.from_dict(json.loads(Path(path).read_text("utf-8-sig")))
        except HfKaError as error:
            raise HfKaError(f"{path} cannot be read. {error}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise HfKaError(f"{path} is no hf-ka history, or is damaged ({first_line(error)}).") from error

    def __str__(self) -> str:
        return closing_table(self)


def runs_of(history: History) -> list[History]:
    """Every run that made the student, oldest first: its lineage, then the history itself."""
    earlier = [History.from_dict(record) for record in history.lineage]
    return [*earlier, history]


def _without_empty_terms(items: list[tuple[str, object]]) -> dict[str, object]:
    """A set has the key only in a run with a glossary."""
    return {key: value for key, value in items if key != "terms" or value is not None}
