"""What a run hands over: the report and the upload after each stage, and the result at its end."""

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.history.examples import read_examples
from hf_ka.history.stage import Stage, StageKind
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.runs.folder import RunFolder
from hf_ka.stages.context import RunContext
from hf_ka.terminal import get_logger
from hf_ka.workflows.result import HubSettings, Result

logger = get_logger(__name__)


def write_report(run: RunFolder) -> None:
    from hf_ka.reporting import page  # matplotlib is slow to import

    ranks.on_first(lambda: page.write_report(run.path / "report.html", run.history, read_examples(run.path)))


class Delivery:
    def __init__(self, context: RunContext, hub: HubSettings) -> None:
        self._run = context.run
        self._students = context.students
        self._hub = hub
        self._upload_error: str | None = None

    def after_stage(self, stage: Stage) -> None:
        self.write_report()
        if stage.kept and stage.kind != StageKind.INITIAL:
            self._push()

    def result(self) -> Result:
        self._run.finish()
        self.write_report()
        self._push()

        model, tokenizer = model_and_tokenizer(self._run.model, None, self._students.trust_remote_code)
        model = model.to(self._students.device)
        return Result(model, tokenizer, self._run.history, self._run.path, self._upload_error, self._hub)

    def write_report(self) -> None:
        write_report(self._run)

    def _push(self) -> None:
        """A failed upload must not stop the training."""
        if not self._hub.push_each_stage:
            return
        try:
            logger.info("Pushed to %s", self._hub.publish(self._run.path))
            self._upload_error = None
        except HfKaError as error:
            self._upload_error = str(error)
            logger.warning("%s Nothing is lost: `hf-ka push` can repeat the upload.", error)
