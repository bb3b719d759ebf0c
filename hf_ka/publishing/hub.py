"""Publish a run or a model on the Hub. Nothing is written locally: the repository itself says what is missing."""

import filecmp
from dataclasses import dataclass, replace
from pathlib import Path

from hf_ka.errors import HfKaError
from hf_ka.files import json_text
from hf_ka.history.checksums import has_scored_weights, mend_student, student_folder
from hf_ka.history.history import FILENAME, History, runs_of
from hf_ka.history.origin import EVS_FILE, history_of_report
from hf_ka.history.records import Outcome
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.history.verdict import outcome_at
from hf_ka.models.locating import is_converted
from hf_ka.publishing.card import make_card
from hf_ka.publishing.files import Files, holds_whole_model, is_model_file, model_files, weight_files
from hf_ka.publishing.licenses import license_warnings
from hf_ka.publishing.redaction import public_history
from hf_ka.publishing.repository import Repository, explain_failure, sha256
from hf_ka.publishing.usage import Usage
from hf_ka.terminal import get_logger, printable

logger = get_logger(__name__)


@dataclass(frozen=True)
class Release:
    """One model that becomes one commit on the Hub."""

    folder: Path
    history: History  # without stages, for a model that hf-ka did not make

    @property
    def tag(self) -> str | None:
        """The name of its commit. Each run counts its stages from 0, so a later run in a lineage adds its number."""
        if not self.history.stages:
            return None

        stage = f"stage-{self.history.best.index}"
        if not self.history.lineage:
            return stage
        return f"run-{len(self.history.lineage) + 1}-{stage}"


def publish(
    folder: str | Path,
    repo_id: str,
    *,
    token: str | None = None,
    private: bool | None = None,
    revision: str | None = None,
    commit_message: str | None = None,
    force: bool = False,
) -> str:
    """Upload each kept student of a run, or one model, as a commit with a tag. A repeat sends only what is missing.

    Args:
        folder: A run folder, or a model's folder.
        repo_id: The repository, as `user/model`. It is created if need be.
        token: A Hub token that may write. By default, that of `hf auth login` or `HF_TOKEN`.
        private: A new repository is private unless this is False. One that exists keeps its visibility, and True
            refuses it if it is public.
        revision: The branch to push to. It is created if need be.
        commit_message: A message in place of each stage's own.
        force: Push a model even if its verdict is `worse`.

    Returns:
        The model's address on the Hub.

    Raises:
        HfKaError: If the folder holds no model, its verdict is `worse`, or the upload fails.

    Example:
        >>> publish("runs/legal", "you/legal-en-de")
        'https://huggingface.co/you/legal-en-de'
    """
    try:
        releases = find_releases(folder)
        if not force:
            releases = _without_worse_models(releases)
        _check_before_upload(releases[-1])

        repository = Repository(repo_id, token, private, revision)
        _upload(repository, releases, commit_message)
    except HfKaError:
        raise
    except Exception as error:  # the client wraps failed transfers in plain RuntimeErrors, and Xet has its own
        raise HfKaError(explain_failure(error, repo_id, token)) from error
    return repository.url


def find_releases(folder: str | Path) -> list[Release]:
    """The models in a run's or a model's folder, oldest first. The last is the best student, with the whole history."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise HfKaError(f"There is no folder {folder}. Name a run folder or a model's folder.")
    if is_converted(folder):
        raise HfKaError(f"{folder} is a CTranslate2 folder, and has its card already. Upload it with `hf upload`.")
    if not (folder / FILENAME).is_file():
        return [_release_without_history(folder)]

    history = History.load(folder / FILENAME)
    if not history.kept:
        raise HfKaError(f"{folder} has no student yet. Let the run finish its first stage.")
    if _holds_model(folder):
        if not has_scored_weights(folder, history.best):
            raise HfKaError(
                f"The weights in {folder} are not those that its history scored. Push the run folder, which has a "
                f"second copy. If you changed them on purpose, delete {FILENAME} beside them."
            )
        return [Release(folder, history)]
    return _releases_of_run(folder, history)


def _holds_model(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def _release_without_history(folder: Path) -> Release:
    if not _holds_model(folder):
        raise HfKaError(f"{folder} holds neither {FILENAME} nor config.json. Name a run's or a model's folder.")
    if (folder / EVS_FILE).is_file():
        return Release(folder, history_of_report(folder / EVS_FILE))
    return Release(folder, History())


def _releases_of_run(run: Path, history: History) -> list[Release]:
    """The best student, and before it each trained and kept student that the user has not deleted."""
    releases = []
    for count, stage in enumerate(history.stages, start=1):
        student = student_folder(run, stage)
        if stage is history.best:
            if not _is_sound(run, stage):
                raise HfKaError(f"{student} is gone or damaged, and {run / 'model'} holds no sound copy of it.")
            _warn_of_edits(run / "model", student)
            releases.append(Release(student, history))
        elif stage.kept and stage.kind != StageKind.INITIAL and _is_sound(run, stage):
            history_so_far = replace(history, stages=history.stages[:count], rounds=history.rounds[: stage.round])
            releases.append(Release(student, history_so_far))
    return releases


def _is_sound(run: Path, stage: Stage) -> bool:
    return mend_student(run, stage) if stage.weights else holds_whole_model(student_folder(run, stage))


def _warn_of_edits(model: Path, student: Path) -> None:
    names = [file.name for file in student.glob("*") if is_model_file(file.name)]
    _, edited, _ = filecmp.cmpfiles(model, student, names, shallow=False)
    if edited:
        logger.warning(
            "Your changes to %s are left out: a run gives its model as it was scored. To use them, name %s itself.",
            ", ".join(sorted(edited)),
            model,
        )


def _is_worse(release: Release) -> bool:
    """A later round that kept nothing does not make good the one that the weights come from."""
    history = release.history
    return bool(history.kept) and outcome_at(history, history.best) == Outcome.WORSE


def _without_worse_models(releases: list[Release]) -> list[Release]:
    """Refuse a best student that is worse. An earlier one that was is left out, since its tag could be loaded too."""
    if _is_worse(releases[-1]):
        raise HfKaError(
            "The model was not pushed, because its verdict is `worse` than the model as it came. "
            "To push it all the same, give --force (in Python, force=True)."
        )
    return [release for release in releases if not _is_worse(release)]


def _check_before_upload(best: Release) -> None:
    """Warn of what is doubtful, and fail now on a model that cannot be published, before there is a repository."""
    model_files(best.folder)  # reads the configs, and finds the weights
    Usage(best.folder, best.history)  # loads the tokenizer

    if _is_worse(best):
        logger.warning("The verdict on this model is `worse` than the model as it came. Its card will say so.")
    for warning in license_warnings(public_history(best.history)):
        logger.warning("%s", printable(warning))


def _upload(repository: Repository, releases: list[Release], message: str | None) -> None:
    missing = _missing_releases(repository, releases)
    if not missing:
        _update_history(repository, releases[-1], message)
        return

    for release, tag in missing:
        commit = _commit(repository, release, message or _commit_title(release))
        if tag:
            repository.tag(tag, commit)


def _missing_releases(repository: Repository, releases: list[Release]) -> list[tuple[Release, str | None]]:
    """The releases after the newest one that is there, so that the branch never steps back. Each has its tag."""
    newest_first = []
    for release in reversed(releases):
        tag = _tag_for(repository, release)
        if tag in repository.tags:
            break
        newest_first.append((release, tag))
    return list(reversed(newest_first))


def _tag_for(repository: Repository, release: Release) -> str | None:
    """A tag never moves. So if other weights have the release's tag already, part of our hash is added to it."""
    weights = weight_files(release.folder)
    if release.tag is None or release.tag not in repository.tags or repository.holds(weights, release.tag):
        return release.tag

    file_hashes = "".join(sha256(file) for file in weights.values())
    weights_hash = sha256(file_hashes.encode())
    return f"{release.tag}-{weights_hash[:8]}"


def _update_history(repository: Repository, best: Release, message: str | None) -> None:
    """The best student is there already, but its card and history may lack the stages that were refused since."""
    tag = _tag_for(repository, best)
    if _holds_descendant(repository, best.history):
        logger.warning("%s has this student as %s, and has gone on from it since. It is left so.", repository.id, tag)
    else:
        _commit(repository, best, message or f"Update to {tag}, with its history")


def _holds_descendant(repository: Repository, ours: History) -> bool:
    """Whether the student on the branch was trained on from our best one, and we have not gone back on it."""
    if repository.is_new_branch or not ours.best.weights:
        return False
    history_file = repository.download(FILENAME)
    if history_file is None:
        return False

    *earlier_runs, latest_run = runs_of(History.load(history_file))
    ancestors = latest_run.kept[:-1]
    for run in earlier_runs[len(ours.lineage) :]:
        ancestors += run.stages
    was_rolled_back = any(
        stage.weights == latest_run.best.weights for stage in ours.stages if stage.status == Status.UNDONE
    )
    return not was_rolled_back and any(stage.weights == ours.best.weights for stage in ancestors)


def _commit(repository: Repository, release: Release, message: str) -> str | None:
    """Make the branch hold this release, and return the commit."""
    return repository.commit(_release_files(repository, release), message, _is_ours)


def _release_files(repository: Repository, release: Release) -> Files:
    """The model's own files, its card and its records."""
    history = public_history(release.history)
    files = model_files(release.folder)

    card = make_card(release.folder, history, repository.id, repository.branch)
    files["README.md"] = str(card).encode()
    if history.stages:
        files[FILENAME] = json_text(history.to_dict()).encode()
    if history.vocabulary:
        files[EVS_FILE] = json_text(history.vocabulary).encode()
    return files


def _is_ours(name: str) -> bool:
    """Whether to delete a file that the new model lacks. An earlier model's file could be loaded in its place."""
    return is_model_file(name) or name in (FILENAME, EVS_FILE, "pytorch_model.bin")


def _commit_title(release: Release) -> str:
    if not release.history.stages:
        return "Upload the model"
    best = public_history(release.history).best
    return printable(f"Stage {best.index}: {best.label}")
