"""Delete a remembered set's text from a run, and stop protecting it. The weights keep what they have learned."""

from pathlib import Path

from hf_ka.errors import HfKaError
from hf_ka.files import remove
from hf_ka.history.checksums import run_of
from hf_ka.history.examples import drop_examples
from hf_ka.history.history import History
from hf_ka.run.folder import RunFolder
from hf_ka.run.memory import Memory, drop_other_rounds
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

        known = dict.fromkeys([*memory.names, *history.forgotten])  # so that a `forget` that was killed can be repeated
        titles = {own: history.titles.get(own, own) for own in known}
        matches = [own for own, title in titles.items() if name in (own, title, title.partition("/")[2])]
        if len(matches) != 1:
            problem = f"Several sets are called {name}." if matches else f"The run remembers no set {name}."
            choices = [titles[own] for own in matches or memory.names]
            choices += [GLOSSARY] if memory.glossaries and not matches else []
            raise HfKaError(f"{problem} It has: {', '.join(choices) or 'none'}.")
        (own,) = matches

        history.forgotten = list(dict.fromkeys([*history.forgotten, own]))
        if own in memory.taught:  # the command that brought it would now bring new text
            history.setup["training data"] = "forgotten"
            history.round.is_finished = True
        folder.save_history()

        memory.forget(own)
        memory.save(run, history.round.number)
        drop_other_rounds(run, history.round.number)
        # Its sentences may also be among the examples, the cached translations and a stage under way.
        drop_examples(run, of_set=own)
        for scratch in (folder.replay, folder.back_translation, run / "work"):
            remove(scratch)
        write_report(folder)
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
