"""Take a round's text into the run's memory, and hold out its dev and test sets.

A domain is a named set, such as en-de/legal. Users export their whole translation memory again each month, so each
pair is first told apart as old, new or corrected.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import TypeAlias, TypeVar

import numpy as np
from datasets import Dataset, concatenate_datasets

from hf_ka.corpus.given import file_label
from hf_ka.data.pairs import HeldOut, hold_out
from hf_ka.errors import HfKaError
from hf_ka.history.history import History
from hf_ka.history.run import RoundFate
from hf_ka.languages import languages_of, pair_of
from hf_ka.run.memory import PAIRS, ROLES, SEEN, Memory, Row, TrainedSentences, hashes_of, pair_hashes
from hf_ka.run.texts import Texts, dataset_of, rows_in, selected
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

Sampled = TypeVar("Sampled", Row, tuple[str, str, int])
# Whether the model already knows a domain's training pairs, given its name, those pairs and its dev set.
KnowsAlready: TypeAlias = Callable[[str, Dataset, Dataset], bool]

LEARNED_BEFORE, REFUSED_BEFORE = 0, -1  # the rounds of the pairs that a branch takes along

_PAIRS_FOR_A_TEST_SET = 1000  # of one language pair. With fewer, the training cannot spare one
_MOST_TEST_IN_DEV = 0.1  # the share of a test set that may be in a dev or keep set by coincidence
_SMALL_DEV = 100  # sentences. A domain's dev set grows only until it has so many
_LARGELY = 0.5  # the share of a text, or of a domain, that must be in the other
_MOST_A_DOMAIN = 5_000  # remembered pairs, once they are learned
_MOST_IN_ALL = 20_000  # likewise of all domains together, and of one whose pairs have yet to be learned


def fate_of(history: History, round_number: int) -> RoundFate:
    if round_number <= LEARNED_BEFORE:
        return RoundFate.LEARNED if round_number == LEARNED_BEFORE else RoundFate.REFUSED
    return history.fate_of(round_number)


def learned_pairs(memory: Memory, history: History) -> np.ndarray:
    """Their hashes."""
    seen = np.concatenate([np.zeros(0, SEEN), *memory.seen.values()])
    rounds = [number for number in np.unique(seen["round"]) if fate_of(history, number) == RoundFate.LEARNED]
    return seen["pair"][np.isin(seen["round"], rounds)]


def as_branch(memory: Memory, history: History) -> Memory:
    """For a new run, whose own rounds count from 1."""
    memory = _settled(memory, history)
    numbers = {number: fate_of(history, number) for seen in memory.seen.values() for number in np.unique(seen["round"])}
    new = {number: LEARNED_BEFORE if fate == RoundFate.LEARNED else REFUSED_BEFORE for number, fate in numbers.items()}
    for name, seen in memory.seen.items():
        seen["round"] = [new[number] for number in seen["round"]]
        memory.pairs[name] = [(source, target, new[number]) for source, target, number in memory.pairs[name]]
    return memory


def _settled(memory: Memory, history: History) -> Memory:
    """A copy without what rollbacks have undone, and with a bounded sample of what has been learned."""
    memory = copy.deepcopy(memory)
    for name in memory.names:
        if pair_of(name) in history.undone_pairs:
            memory.forget(name)

    most = min(_MOST_A_DOMAIN, _MOST_IN_ALL // max(len(memory.seen), 1))
    for name, seen in memory.seen.items():
        fates = {number: fate_of(history, number) for number in np.unique(seen["round"]).tolist()}
        memory.seen[name] = seen[np.isin(seen["round"], [one for one in fates if fates[one] != RoundFate.UNDONE])]
        learned = [row for row in memory.pairs[name] if fates[row[2]] == RoundFate.LEARNED]
        refused = [row for row in memory.pairs[name] if fates[row[2]] == RoundFate.REFUSED]
        memory.pairs[name] = _sample(learned, most) + refused
    return memory


@dataclass
class Intake:
    """Makes the memory of a round that begins. Call `brings_news`, and then `admit`."""

    memory: Memory
    trained: TrainedSentences
    history: History
    given: Texts
    number: int  # of the round
    titles: dict[str, str] = field(default_factory=dict)  # for the first round's sets that go by their pair alone
    _texts: dict[str, Dataset] = field(default_factory=dict)  # the training text, by domain
    _hashes: dict[str, np.ndarray] = field(default_factory=dict)  # of its rows, as `SEEN`
    _sets: dict[str, dict[str, list[Row]]] = field(default_factory=dict)  # the other text, by role and name

    def __post_init__(self) -> None:
        self.memory = _settled(self.memory, self.history)
        self.memory.domain_of = {}
        for name, text in self.given.train.items():
            hashes = seen_of(text, name, self.number)
            sources = {other: seen["source"] for other, seen in self.memory.seen.items()}
            domain = self.memory.domain_of[name] = self._name_for(PAIRS, name, text, hashes["source"], sources)
            self._texts[domain] = concatenate_datasets([self._texts[domain], text]) if domain in self._texts else text
            self._hashes[domain] = np.concatenate([self._hashes.get(domain, hashes[:0]), hashes])

        for role in ROLES:
            remembered = {name: hashes_of(row[0] for row in rows) for name, rows in self.memory.sets[role].items()}
            self._sets[role] = {}
            for name, text in getattr(self.given, role).items():
                rows = list(rows_in(text, name))
                own_name = self._name_for(role, name, text, hashes_of(row[0] for row in rows), remembered)
                self._sets[role][own_name] = rows
                self.memory.domain_of[f"{role} {name}"] = own_name

    def brings_news(self) -> bool:
        """Whether there is a pair, a set or a glossary that the run does not know yet."""
        if self._has_new_glossary():
            return True
        for role, sets in self._sets.items():
            for name, rows in sets.items():
                if not set(self.memory.sets[role].get(name, [("", "")])) <= set(rows):
                    return True
                if role != "replay" and set(self.trained.never_trained_on(rows, pair_of(name))) - set(
                    self.memory.sets[role][name]
                ):
                    return True
        return any(self._are_new(domain).any() for domain in self._texts)

    def admit(
        self, seed: int, learns_all: bool, is_trained_already: bool = False, knows_already: KnowsAlready | None = None
    ) -> Memory:
        """With `learns_all`, pairs that the run has been given before are learned again.

        A round that an earlier release began `is_trained_already`, on all but its dev and keep sets.
        """
        memory = self.memory
        for domain in self._texts:
            self._correct(domain)
        self._add_sets(is_trained_already)
        memory.has_new_glossary = self._has_new_glossary()
        memory.glossaries |= self.given.glossaries

        to_learn = {domain: self._add_hashes(domain, learns_all) for domain in self._texts}
        refused = self._rejoined()
        to_learn = {domain: text for domain, text in to_learn.items() if len(text) or domain in refused}
        self._hold_out(to_learn, seed, may_test=not is_trained_already, knows_already=knows_already)

        held_out = memory.held_out()
        for domain, text in to_learn.items():
            lowest = np.argsort(hashes_of(source for source, _ in rows_in(text, domain)), kind="stable")[:_MOST_IN_ALL]
            sample = dict.fromkeys(rows_in(text.select(np.sort(lowest), keep_in_memory=True), domain))
            earlier = [row for row in memory.pairs[domain] if row[:2] not in sample]
            memory.pairs[domain] = earlier + [(*row, self.number) for row in sample if not held_out.forbids(row)]

        memory.keep_codes(memory.coded | self.given.coded)

        scored = [name for role in ("dev", "test") for name in self._sets[role]]
        names = [*to_learn, *refused, *scored]
        taught = [name for name in names if pair_of(name) in self.given.taught_pairs or name in refused]
        memory.taught = list(
            dict.fromkeys(
                taught if to_learn or refused or (taught and self.given.unlabelled) else [*taught, *memory.taught]
            )
        )
        return memory

    def _name_for(
        self, role: str, name: str, text: Dataset, sources: np.ndarray, known: Mapping[str, np.ndarray]
    ) -> str:
        """Text without a name joins the domain that it largely repeats, or else is named after its file."""
        if "/" in name:
            return self._key_of(role, name)

        rivals = {other: hashes for other, hashes in known.items() if pair_of(other) == name and len(hashes)}
        shared = {other: len(np.intersect1d(sources, hashes)) for other, hashes in rivals.items()}
        for other in sorted(shared, key=shared.__getitem__, reverse=True):
            if shared[other] >= _LARGELY * min(len(np.unique(sources)), len(np.unique(rivals[other]))):
                return other

        title = f"{name}/{file_label(text) or f'round-{self.number}'}"
        trained = [domain for domain in self._texts if pair_of(domain) == name]
        goes_with = trained[0] if len(trained) == 1 and role in ("dev", "test") else None
        if any(pair_of(other) == name for other in self.memory.names):
            return goes_with or self._key_of(role, title)

        # Programs read a first set's scores under the name of its pair, so that stays its key.
        if role in ("keep", "replay"):
            self.titles[f"{role} {name}"] = title
        elif goes_with not in (None, name):
            self.titles[f"{role} {name}"] = goes_with
        else:
            self.titles.setdefault(name, title)
        return name

    def _key_of(self, role: str, title: str) -> str:
        pair = pair_of(title)
        return pair if self.history.title_of(pair, role) == title else title

    def _has_new_glossary(self) -> bool:
        return any(rows != self.memory.glossaries.get(pair) for pair, rows in self.given.glossaries.items())

    def _are_new(self, domain: str) -> np.ndarray:
        same_pair = [seen["pair"] for name, seen in self.memory.seen.items() if pair_of(name) == pair_of(domain)]
        return ~np.isin(self._hashes[domain]["pair"], np.concatenate([np.zeros(0, np.uint64), *same_pair]))

    def _correct(self, domain: str) -> None:
        """A new translation of a known source replaces the old one, unless the text still has that too."""
        memory, hashes = self.memory, self._hashes[domain]
        # Two clients may well translate one sentence differently.
        is_named = any("/" in name and self.memory.domain_of[name] == domain for name in self.given.train)
        names = [
            other for other in memory.names if other == domain or (not is_named and pair_of(other) == pair_of(domain))
        ]

        stored = [row[0] for name in names for row in memory.pairs.get(name, [])]
        stored += [row[0] for sets in memory.sets.values() for name in names for row in sets.get(name, [])]
        is_new, is_stored = self._are_new(domain), np.isin(hashes["source"], hashes_of(stored))
        rows = list(rows_in(selected(self._texts[domain], is_stored), domain))
        new_target = dict(compress(rows, is_new[is_stored]))
        still_there = set(rows)

        def is_outdated(source: str, target: str) -> bool:
            return source in new_target and (source, target) not in still_there

        for name in names:
            if name in memory.seen:
                seen = memory.seen[name]
                outdated = np.isin(seen["source"], hashes["source"][is_new]) & ~np.isin(seen["pair"], hashes["pair"])
                memory.seen[name] = seen[~outdated]
                memory.pairs[name] = [row for row in memory.pairs[name] if not is_outdated(*row[:2])]
            for sets in memory.sets.values():
                if name in sets:
                    sets[name] = [
                        (row[0], new_target[row[0]]) if row[1] and is_outdated(*row) else row for row in sets[name]
                    ]

    def _add_sets(self, is_trained_already: bool) -> None:
        """A set takes the place of a remembered one of its name."""
        memory = self.memory
        memory.given = []
        for role in ROLES:
            for name, rows in self._sets[role].items():
                if role == "test":
                    rows = _apart_from_dev(name, rows, memory.held_out(("dev", "keep")))
                if role == "test" and is_trained_already:
                    learned = HeldOut.of(self.given.train, self.given.replay)
                    rows = [row for row in rows if not learned.forbids(row)]

                if rows:
                    memory.sets[role][name] = (
                        _sample(rows, _MOST_A_DOMAIN) if role == "replay" else self._untrained(role, name, rows)
                    )
                    memory.given.append((role, name))

    def _untrained(self, role: str, name: str, rows: list[Row]) -> list[Row]:
        fresh = self.trained.never_trained_on(rows, pair_of(name))
        if not fresh:
            raise HfKaError(f"An earlier round has trained on all the {role} text of {name}. Give other text to score.")
        if len(fresh) < len(rows):
            trained_on = len(rows) - len(fresh)
            logger.warning("%d %s sentences of %s were trained on earlier, and are not scored.", trained_on, role, name)
        return fresh

    def _add_hashes(self, domain: str, learns_all: bool) -> Dataset:
        """Returns the domain's pairs that this round is to learn."""
        memory, hashes = self.memory, self._hashes[domain]
        wanted = np.ones(len(hashes), bool) if learns_all else self._are_new(domain)
        if wanted.any():
            earlier = memory.seen.get(domain, hashes[:0])
            memory.seen[domain] = np.concatenate(
                [earlier[~np.isin(earlier["pair"], hashes["pair"][wanted])], hashes[wanted]]
            )
            memory.pairs.setdefault(domain, [])
        return selected(self._texts[domain], wanted)

    def _rejoined(self) -> list[str]:
        """The pairs of a round that kept nothing join this one. Returns their domains."""
        domains = []
        for name, seen in self.memory.seen.items():
            rounds = [number for number in np.unique(seen["round"]).tolist() if number != self.number]
            refused = [number for number in rounds if fate_of(self.history, number) == RoundFate.REFUSED]
            if refused and not self.given.new_pairs:  # an extension learns its own pairs alone
                is_refused, pairs = np.isin(seen["round"], refused), self.memory.pairs[name]
                seen["round"][is_refused] = self.number
                if is_refused.sum() > _MOST_IN_ALL:  # those that are not at hand stay new to a later export
                    at_hand = [pair_hashes(row[:2] for row in pairs), self._hashes.get(name, seen[:0])["pair"]]
                    self.memory.seen[name] = seen[~is_refused | np.isin(seen["pair"], np.concatenate(at_hand))]
                self.memory.pairs[name] = [(*row[:2], self.number if row[2] in refused else row[2]) for row in pairs]
                domains.append(name)
        return domains

    def _hold_out(
        self, to_learn: Mapping[str, Dataset], seed: int, may_test: bool, knows_already: KnowsAlready | None
    ) -> None:
        """A domain gets a dev set unless it has one, and from 1,000 pairs up a test set."""
        sets, given = self.memory.sets, list(self.memory.given)
        given_to_score = self.memory.held_out()
        for domain, text in to_learn.items():
            pair = pair_of(domain)
            is_given = {role for role, name in given if pair_of(name) == pair}
            dev = self._dev_for(domain)  # before any is drawn from this very text
            if "dev" not in is_given and len(sets["dev"].get(domain, [])) < _SMALL_DEV:
                text = self._draw("dev", domain, text, seed, given_to_score)

            size = sum(len(other) for name, other in to_learn.items() if pair_of(name) == pair)
            if not may_test or "test" in is_given or domain in sets["test"] or size < _PAIRS_FOR_A_TEST_SET:
                continue

            can_tell = dev and len(text) and pair not in self.given.new_pairs
            if can_tell and knows_already and knows_already(domain, text, dataset_of(dev, domain)):
                logger.warning(
                    "The model seems to have been trained on the pairs of %s, so none can test it. Give --test.", domain
                )
            else:
                self._draw("test", domain, text, seed, self.memory.held_out(("dev", "keep")))

    def _dev_for(self, domain: str) -> list[Row]:
        """Its own dev set, or else those that this command gives for its pair."""
        sets = self.memory.sets["dev"]
        given = [name for role, name in self.memory.given if role == "dev" and pair_of(name) == pair_of(domain)]
        return sets.get(domain) or [row for name in given for row in sets[name]]

    def _draw(self, role: str, domain: str, text: Dataset, seed: int, scored: HeldOut) -> Dataset:
        """Move some pairs of the `text` into the domain's set, and return the others."""
        sets = self.memory.sets[role]
        sources = np.unique(hashes_of(source for source, _ in rows_in(text, domain)))
        if len(sources) < _SMALL_DEV and (domain in sets or role == "test"):
            return text

        rest, drawn = hold_out(text, seed, languages_of(domain)[0])
        fresh = self.trained.never_trained_on(
            [row for row in rows_in(drawn, domain) if not scored.forbids(row)], pair_of(domain)
        )
        if not fresh and domain not in sets and role == "dev":
            raise HfKaError(f"No dev set can be held out of {domain}: its pairs are scored or trained on. Give --dev.")
        if fresh:
            logger.warning("No %s set was given for %s, so %d of its pairs are held out.", role, domain, len(fresh))
            sets[domain] = [*sets.get(domain, []), *fresh]
        return rest


def seen_of(text: Dataset, name: str, number: int) -> np.ndarray:
    seen = np.zeros(len(text), SEEN)
    seen["source"] = hashes_of(source for source, _ in rows_in(text, name))
    seen["pair"] = pair_hashes(rows_in(text, name))
    seen["round"] = number
    return seen


def _sample(rows: list[Sampled], most: int) -> list[Sampled]:
    """Those with the lowest hashes, in their order. So a sample changes little when its domain grows."""
    if len(rows) <= most:
        return rows
    return [rows[row] for row in np.sort(np.argsort(hashes_of(row[0] for row in rows), kind="stable")[:most])]


def _apart_from_dev(name: str, test: list[Row], deciding: HeldOut) -> list[Row]:
    """Sentences that choose the model cannot also test it."""
    rest = [row for row in test if not deciding.forbids(row)]
    shared = len(test) - len(rest)
    if shared <= _MOST_TEST_IN_DEV * len(test):
        return test
    logger.warning("%d test sentences of %s are in a dev or keep set, and do not count as test.", shared, name)
    return rest
