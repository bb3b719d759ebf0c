"""`history.json`: what happened to a student, stage by stage. It holds no sentences, so it can be published."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from hf_ka.errors import HfKaError, first_line
from hf_ka.files import write_json
from hf_ka.metrics import accumulation_scores
from hf_ka.version import __version__

FORMAT_VERSION = 1
FILENAME = "history.json"


@dataclass
class Stage:
    """`dev` and `test` are the candidate's scores, kept or not; None if it was not trained or the set is absent."""

    index: int
    kind: str  # initial, adapt, teacher, surgery or extend
    status: str  # kept, refused (after training), skipped (not trained), failed, or reference (before surgery)
    reason: str = ""
    teacher: dict[str, Any] | None = None  # name, revision, content, options, license; repo if not its name
    screening: dict[str, Any] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    dev: dict[str, Any] | None = None  # score, bleu, chrf, and by pair under `pairs`
    test: dict[str, Any] | None = None
    weights: str | None = None  # a hash of the student after a kept stage
    steps: int = 0
    seconds: float = 0.0
    log: list[dict[str, float]] = field(default_factory=list)
    control: dict[str, Any] | None = None  # dev, test and steps of the same training without the teacher
    # Paired bootstraps on test, by pair, against the previous student, the adapted one and the control.
    comparisons: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)

    @property
    def kept(self) -> bool:
        return self.status == "kept"

    @property
    def label(self) -> str:
        names = {"initial": "student", "adapt": "adaptation", "extend": "training"}
        return self.teacher["name"] if self.teacher else names.get(self.kind, self.kind)


@dataclass
class History:
    kind: str = "accumulation"  # or extension
    student: dict[str, Any] = field(default_factory=dict)  # name, revision, license
    directions: dict[str, dict[str, Any]] = field(default_factory=dict)  # by pair: languages, prefix and codes
    metric: str = "bleu"
    decoding: dict[str, Any] = field(default_factory=dict)  # num_beams, max_length
    setup: dict[str, Any] = field(default_factory=dict)  # hashes and settings, which a resumed run must match
    stages: list[Stage] = field(default_factory=list)
    vocabulary: dict[str, Any] | None = None  # the report of the surgery, in an extension
    lineage: list[dict[str, Any]] = field(default_factory=list)  # the student's earlier histories, oldest first

    @property
    def best(self) -> Stage:
        """The stage whose weights the student has."""
        return [stage for stage in self.stages if stage.kept][-1]

    @property
    def adapted(self) -> Stage:
        """The student before its first teacher, from which AQG counts."""
        return [stage for stage in self.stages if stage.kept and stage.kind != "teacher"][-1]

    @property
    def failed(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.status == "failed"]

    def accepted_teachers(self) -> int:
        """Over the whole lineage: the lambda schedule goes on where it stood."""
        earlier = [(s["kind"], s["status"]) for history in self.lineage for s in history["stages"]]
        return (earlier + [(stage.kind, stage.status) for stage in self.stages]).count(("teacher", "kept"))

    def as_lineage(self) -> list[dict[str, Any]]:
        """What a run that starts from this student inherits."""
        own = {name: value for name, value in self.to_dict().items() if name != "lineage"}
        own["stages"] = [{**stage, "log": []} for stage in own["stages"]]
        return self.lineage + ([own] if self.stages else [])

    def summary(self) -> dict[str, dict[str, float]]:
        """For dev and test, in Q: the gain from adapting, and AQG and AQD counted from the adapted student."""
        result, kept = {}, [stage for stage in self.stages if stage.kept]
        adapted = sum(stage.kind == "adapt" for stage in kept)
        for split in ("dev", "test"):
            if self.kind == "accumulation" and kept and all(getattr(stage, split) for stage in kept):
                scores = [getattr(stage, split)["score"] for stage in kept]
                result[split] = {
                    "adaptation": scores[adapted] - scores[0],
                    **accumulation_scores(scores[adapted:])._asdict(),
                }
        return result

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "hf_ka_version": __version__,
            "summary": self.summary(),
            **asdict(self),
        }

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "History":
        if record["format_version"] > FORMAT_VERSION:
            raise HfKaError(f"It has format {record['format_version']}, from a newer hf-ka. Upgrade hf-ka.")
        stages = [Stage(**known_fields(Stage, stage)) for stage in record["stages"]]
        return cls(**{**known_fields(cls, record), "stages": stages})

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
        from hf_ka.reporting.facts import closing_table

        return closing_table(self)


def known_fields(kind: Any, record: Mapping[str, Any]) -> dict[str, Any]:
    """A later release may add keys without raising the format's version."""
    return {item.name: record[item.name] for item in fields(kind) if item.name in record}
