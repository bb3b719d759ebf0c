"""What a run remembers of its text from round to round. It stays in the run folder, and is never published.

memory/round-N/      as the latest round left it: text.json, and hashes.npz for the pairs that it was ever given
memory/trained.npz   a hash of every sentence that any round trained on. `forget` leaves it
"""

import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from hf_ka.corpus.corpus import Corpus
from hf_ka.data.pairs import HeldOut, sentence_key
from hf_ka.errors import HfKaError, first_line
from hf_ka.files import atomic, remove, write_json

FORMAT_VERSION = 1
PAIRS = "pairs"  # beside the roles of sets
ROLES = ("dev", "keep", "test", "replay")

Row = tuple[str, str]  # a source and its translation, which is empty for a source that is replayed alone
# Of each pair that a domain was given: its exact source, the whole pair, and the round that is to learn it.
SEEN = np.dtype([("source", "<u8"), ("pair", "<u8"), ("round", "<i4")])


@dataclass
class Memory:
    """All by the names of the domains, such as en-de/legal."""

    pairs: dict[str, list[tuple[str, str, int]]] = field(default_factory=dict)  # a sample, each with its round
    sets: dict[str, dict[str, list[Row]]] = field(default_factory=lambda: {role: {} for role in ROLES})
    seen: dict[str, np.ndarray] = field(default_factory=dict)
    dropped: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # hashes of the pairs that were dirt
    coded: dict[Row, Row] = field(default_factory=dict)  # for each remembered pair that had inline codes
    glossaries: dict[str, list[Row]] = field(default_factory=dict)  # by pair. A new one replaces the old
    # Of the latest round.
    has_new_glossary: bool = False
    taught: list[str] = field(default_factory=list)  # the domains and sets that stand for its new text
    given: list[tuple[str, str]] = field(default_factory=list)  # the role and name of each set that it brought
    domain_of: dict[str, str] = field(default_factory=dict)  # for each set as it came: "en-de", "replay en-de"

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.seen, *(name for sets in self.sets.values() for name in sets)]))

    def held_out(self, roles: Collection[str] = ("dev", "keep", "test")) -> HeldOut:
        rows = (row for role in roles for rows in self.sets[role].values() for row in rows)
        return HeldOut.of_sentences(side for row in rows for side in row)

    def forget(self, name: str, roles: Collection[str] = (PAIRS, *ROLES)) -> None:
        if PAIRS in roles:
            self.pairs.pop(name, None)
            self.seen.pop(name, None)
        for role in set(roles) - {PAIRS}:
            self.sets[role].pop(name, None)

        self.given = [(role, other) for role, other in self.given if other in self.sets[role]]
        is_left = {*self.pairs, *self.sets["dev"], *self.sets["test"]}
        # A teacher can still teach on the domain before it.
        self.taught = [other for other in self.taught if other in is_left] or list(self.pairs)[-1:]
        self.keep_codes(self.coded)

    def drop(self, hashes: np.ndarray) -> None:
        """Pairs that cleaning found. A refused round may have brought them without it."""
        self.dropped = np.union1d(self.dropped, hashes)
        for name, seen in self.seen.items():
            self.seen[name] = seen[~np.isin(seen["pair"], hashes)]
            is_dirt = np.isin(pair_hashes(row[:2] for row in self.pairs[name]), hashes)
            self.pairs[name] = list(compress(self.pairs[name], ~is_dirt))

    def keep_codes(self, coded: dict[Row, Row]) -> None:
        """Of the pairs that are remembered, and of no others."""
        rows = [row[:2] for rows in self.pairs.values() for row in rows]
        rows += [row for rows in self.sets["replay"].values() for row in rows]
        self.coded = {row: coded[row] for row in rows if row in coded}

    def save(self, run: Path, round_number: int) -> None:
        """A round that is saved again, as `forget` does, loses its text first: the hashes hold none."""
        folder = _round_folder(run, round_number)
        text = {key: value for key, value in vars(self).items() if key not in ("seen", "dropped")}
        text["coded"] = [[*plain, *coded] for plain, coded in self.coded.items()]
        write_json(folder / "text.json", {"format_version": FORMAT_VERSION, **text, "hashed": list(self.seen)})
        arrays = {_array_name(name): seen for name, seen in self.seen.items()}
        _write_arrays(folder / "hashes.npz", {**arrays, "dropped": self.dropped})

    @classmethod
    def load(cls, run: Path, round_number: int) -> "Memory":
        folder = _round_folder(run, round_number)
        try:
            text = json.loads((folder / "text.json").read_text("utf-8"))
            with np.load(folder / "hashes.npz") as arrays:
                seen = {name: arrays[_array_name(name)] for name in text["hashed"]}
                dropped = arrays["dropped"]
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise _damaged(folder, error) from error

        pairs = {
            name: [(source, target, number) for source, target, number in rows] for name, rows in text["pairs"].items()
        }
        sets = {
            role: {name: [(source, target) for source, target in rows] for name, rows in by_name.items()}
            for role, by_name in text["sets"].items()
        }
        coded = {(row[0], row[1]): (row[2], row[3]) for row in text["coded"]}
        given = [(role, name) for role, name in text["given"]]
        glossaries = {pair: [(term, target) for term, target in rows] for pair, rows in text["glossaries"].items()}
        latest = text["has_new_glossary"], text["taught"], given, text["domain_of"]
        return cls(pairs, sets, seen, dropped, coded, glossaries, *latest)

    @staticmethod
    def is_in(run: Path, round_number: int) -> bool:
        return _round_folder(run, round_number).is_dir()


def drop_other_rounds(run: Path, round_number: int) -> None:
    for folder in run.glob("memory/round-*"):
        if folder != _round_folder(run, round_number):
            remove(folder)


class TrainedSentences:
    """Hashes, which cannot be turned back into text."""

    def __init__(self, run: Path | None = None) -> None:
        self._hashes = np.zeros(0, np.uint64)
        file = None if run is None else run / "memory/trained.npz"
        if file is not None and file.exists():
            try:
                with np.load(file) as arrays:
                    self._hashes = arrays["hashes"]
            except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
                raise _damaged(file, error) from error

    def add(self, rows: Iterable[Row], pair: str) -> None:
        # A source counts by itself too, since it is a reference of the reverse pair.
        texts = (text for source, target in rows for text in (*_marks(source, target, pair), sentence_key(source)))
        self._hashes = np.union1d(self._hashes, hashes_of(texts))

    def add_corpus(self, corpus: Corpus) -> None:
        for part in corpus.parts:
            rows = (row for block in corpus.texts(part) for row in zip(block.sources, block.targets, strict=True))
            self.add(rows, part.pair)

    def never_trained_on(self, rows: list[Row], pair: str) -> list[Row]:
        """A source that was learned with another language's translation gives nothing away, and so may be scored."""
        marks = hashes_of(text for source, target in rows for text in _marks(source, target, pair))
        known = np.flatnonzero(np.isin(marks, self._hashes)) // 2
        return [rows[row] for row in np.setdiff1d(np.arange(len(rows)), known)]

    def save(self, run: Path) -> None:
        _write_arrays(run / "memory/trained.npz", {"hashes": self._hashes})


def hashes_of(texts: Iterable[str]) -> np.ndarray:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.fromiter((int.from_bytes(digest, "little") for digest in digests), np.uint64)


def pair_hashes(rows: Iterable[Row]) -> np.ndarray:
    return hashes_of(f"{source}\n{target}" for source, target in rows)


def _marks(source: str, target: str, pair: str) -> tuple[str, str]:
    return f"{pair} {sentence_key(source)}", sentence_key(target)


def _round_folder(run: Path, round_number: int) -> Path:
    return run / "memory" / f"round-{round_number}"


def _array_name(name: str) -> str:
    """A domain's name is the user's, and may be anything."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    with atomic(path) as draft, open(draft, "wb") as file:
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def _damaged(path: Path, error: Exception) -> HfKaError:
    return HfKaError(
        f"{path} is gone or damaged ({first_line(error)}), so the run cannot protect its earlier text. Put it back. "
        "To go on without it, copy the run's model/ elsewhere, and start a new run from that copy."
    )
