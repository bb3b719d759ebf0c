"""Delete a remembered set's text from a run, and stop protecting it. The weights keep what they have learned."""

from pathlib import Path

from hf_ka.errors import HfKaError
from hf_ka.files import remove
from hf_ka.history.checksums import run_of
from hf_ka.history.examples import drop_examples
from hf_ka.history.history import History
from hf_ka.run.dirt import forget_in_tables
from hf_ka.run.folder import RunFolder
from hf_ka.run.memory import PAIRS, Memory, drop_other_rounds
from hf_ka.run.migration import memory_of
from hf_ka.run.result import write_report
from hf_ka.run.texts import GLOSSARY


def forget(path: str | Path, name: str) -> History:
    """`name` is as the report shows it, with or without its pair: en-de/legal, or legal. Or it is "glossary"."""
    run = run_of(path)
    if run is None:
        raise HfKaError(f"{path} is no run folder. Name the output directory of a run.")

    with RunFolder(run) as folder:
        history = folder.history
        memory = memory_of(run, history)
        if name == GLOSSARY and memory.glossaries:
            _forget_glossary(folder, memory)
            return history

        title, parts = _find(name, memory, history)

        # The memory comes last, so that a `forget` that was killed can be repeated.
        for own in {own for _, own in parts}:
            drop_examples(run, of_set=own)
            forget_in_tables(run, own)
        for scratch in (folder.replay, folder.back_translation, run / "work"):
            remove(scratch)
        drop_other_rounds(run, history.round.number)

        history.forgotten = list(dict.fromkeys([*history.forgotten, title]))
        if any(role == PAIRS and own in memory.taught for role, own in parts):
            history.setup["training data"] = "forgotten"  # the command that brought it would now bring new text
            history.round.is_finished = True
        folder.save_history()
        write_report(folder)

        for role, own in parts:
            memory.forget(own, [role])
        memory.save(run, history.round.number)
        return history


def _forget_glossary(folder: RunFolder, memory: Memory) -> None:
    """The memory goes last, so that a `forget` that was killed can be repeated."""
    history = folder.history
    history.setup.pop(GLOSSARY, None)  # the command that brought it would now bring a new one
    folder.save_history()
    remove(folder.path / "work")
    drop_other_rounds(folder.path, history.round.number)

    memory.glossaries, memory.has_new_glossary = {}, False
    memory.save(folder.path, history.round.number)


def _find(name: str, memory: Memory, history: History) -> tuple[str, list[tuple[str, str]]]:
    """The title that is meant, and the role and key of all that is remembered under it."""
    by_title: dict[str, list[tuple[str, str]]] = {}
    for role, names in {PAIRS: list(memory.pairs), **memory.sets}.items():
        for own in names:
            by_title.setdefault(history.title_of(own, role), []).append((role, own))

    matches = [title for title in by_title if name in (title, title.partition("/")[2])]
    matches = matches or [title for title, parts in by_title.items() if any(own == name for _, own in parts)]
    if len(matches) != 1:
        problem = f"Several sets are called {name}." if matches else f"The run remembers no set {name}."
        choices = matches or [*by_title, *([GLOSSARY] if memory.glossaries else [])]
        raise HfKaError(f"{problem} It has: {', '.join(choices) or 'none'}.")
    return matches[0], by_title[matches[0]]
