"""What the terminal, the HTML report and the model card all say of a history, as plain text."""

from collections.abc import Mapping

from hf_ka.history.records import surgery_record
from hf_ka.history.rounds import domain_rows, round_rows
from hf_ka.history.run import RunRecord
from hf_ka.history.scores import Scores, SetScores
from hf_ka.history.shrinking import size_rows
from hf_ka.history.stage import SPLITS, Stage, StageKind
from hf_ka.history.verdict import headline, interval, verdict_notes, verdict_on, verdict_rows
from hf_ka.metrics import TITLES
from hf_ka.terminal import format_table, printable

_RIVALS = {
    "previous": "the student before it",
    "adapted": "the student before any teacher",
    "control": "its control",
}


def search_title(num_beams: int) -> str:
    """The name of the search that decoding uses."""
    return "greedy" if num_beams == 1 else f"beam {num_beams}"


def signatures(history: RunRecord) -> list[str]:
    """Each distinct sacreBLEU signature among the dev scores."""
    dev_scores: list[SetScores] = []
    for stage in history.stages_of_round:
        if stage.dev:
            dev_scores.extend(stage.dev.pairs.values())

    lines = [f"{TITLES['bleu']}: {scores.bleu_signature}" for scores in dev_scores]
    lines += [f"{TITLES['chrf']}: {scores.chrf_signature}" for scores in dev_scores]
    return list(dict.fromkeys(lines))


def language_rows(vocabulary: Mapping[str, object], arrow: str = "→") -> list[list[str]]:
    """A header, then a row for each language that shows it before and after the surgery."""
    rows = [["Language", "Side", "Sentences", "<unk>", "Tokens a sentence", "Entropy, bits", "Same ids"]]
    languages = surgery_record(vocabulary)["languages"]
    has_round_trip = any(language.get("round_trip_after") is not None for language in languages)
    if has_round_trip:
        rows[0].append("Come back exactly")

    for language in languages:
        name = language["language"]
        if language["is_new"]:
            name += " (new)"
        rows.append(
            [
                name,
                language["side"],
                f"{language['sentences']:,}",
                f"{language['unk_before']:.2%} {arrow} {language['unk_after']:.2%}",
                f"{language['length_before']:.1f} {arrow} {language['length_after']:.1f}",
                f"{language['entropy_before']:.1f} {arrow} {language['entropy_after']:.1f}",
                f"{language['unchanged']:.1%}",
            ]
        )
        if has_round_trip:
            rows[-1].append(f"{language['round_trip_before']:.1%} {arrow} {language['round_trip_after']:.1%}")
    return rows


def origin_rows(vocabulary: Mapping[str, object]) -> list[list[str]]:
    """A header, then a row for each new piece in the report's sample."""
    origins = surgery_record(vocabulary).get("origins", {})
    return [["New piece", "Started from"], *([piece, " ".join(old)] for piece, old in origins.items())]


def unchanged_sentence(vocabulary: Mapping[str, object]) -> str:
    """What a surgery's report expects of text that it has not seen; empty if it says nothing."""
    report = surgery_record(vocabulary)
    if report["expected_unchanged"] is None:
        return ""
    old = dict.fromkeys(language["language"] for language in report["languages"] if not language["is_new"])
    languages = ", ".join(old) or "the old languages"
    return f"Of other sentences like yours in {languages}, about {report['expected_unchanged']:.0%} keep their ids."


def surgery_sentence(vocabulary: Mapping[str, object]) -> str:
    """How many pieces a surgery evicted, added and kept."""
    report = surgery_record(vocabulary)
    return (
        f"The {report['strategy']} strategy evicted {report['evicted']:,} pieces and added {report['added']:,}. "
        f"The vocabulary had {report['size_before']:,} pieces and has {report['size_after']:,}; "
        f"{report['overlap']:.1%} of the old ones are kept."
    )


def stage_rows(history: RunRecord) -> list[list[str]]:
    """A header, then a row for each stage and set. A stage without scores has only one row."""
    columns = _score_columns(history)
    pairs = history.set_names()
    has_pair_column = len(pairs) > 1

    header = ["Stage", "From"]
    if has_pair_column:
        header.append("Set" if any("/" in pair for pair in pairs) else "Pair")
    rows = [[*header, *columns.values(), "Outcome"]]

    for stage in history.stages_of_round:
        # Before a surgery there may be keep or test scores, and no dev set that the model can read.
        has_scores = any(stage.scores_on(split) for split in SPLITS)
        shown_pairs = pairs if has_scores else pairs[:1]
        for pair in shown_pairs:
            is_first_row = pair == pairs[0]
            row = [str(stage.index), stage.label] if is_first_row else ["", ""]
            if has_pair_column:
                row.append(pair if has_scores else "")
            row += [_score_cell(stage.scores_on(split), pair, metric) for split, metric in columns]
            row.append(_outcome(stage) if is_first_row else "")
            rows.append(row)
    return rows


def _score_columns(history: RunRecord) -> dict[tuple[str, str], str]:
    """The title of each column of scores, by split and metric."""
    metrics = dict(TITLES)
    if history.metric not in TITLES:
        metrics["score"] = history.metric

    columns = {}
    for split in SPLITS:
        if any(stage.scores_on(split) for stage in history.stages_of_round):
            for metric, title in metrics.items():
                columns[split, metric] = f"{split} {title}"
    return columns


def _score_cell(scores: Scores | None, pair: str, metric: str) -> str:
    if not scores or pair not in scores.pairs:
        return "-"
    return f"{scores.pairs[pair].of_metric(metric):.2f}"


def _outcome(stage: Stage) -> str:
    return "" if stage.kind == StageKind.INITIAL else str(stage.status)


def comparison_lines(history: RunRecord) -> list[str]:
    """Each stage against its control on dev, and each difference on test with its p."""
    lines = []
    for stage in history.stages_of_round:
        if stage.control and stage.dev:
            control_score = stage.control.dev.score
            lines.append(
                f"Stage {stage.index}, dev {history.metric}: {stage.dev.score - control_score:+.2f} against its "
                f"control, which scores {control_score:.2f} after {stage.control.steps} steps without the teacher"
            )
        for pair in stage.comparisons.get("previous", {}):
            lines.append(_test_comparison(stage, pair, name_pair=len(history.set_names()) > 1))
    return lines


def _test_comparison(stage: Stage, pair: str, name_pair: bool) -> str:
    """One stage against each of its rivals, on one pair's test set."""
    differences = []
    for rival, by_pair in stage.comparisons.items():
        comparison = by_pair[pair]
        # The bootstrap's p-values are too small, so the reader must know them.
        spread = interval(comparison["low"], comparison["high"]) if "low" in comparison else "by paired bootstrap"
        p = f"p = {comparison['p']:.3f}"
        differences.append(f"{comparison['difference']:+.2f} against {_RIVALS[rival]} ({p}, {spread})")

    test_set = f"test {pair}" if name_pair else "test"
    metric = stage.comparisons["previous"][pair]["metric"]
    return f"Stage {stage.index}, {test_set} {metric}: {'; '.join(differences)}"


def closing_table(history: RunRecord) -> str:
    """What is printed when a run ends: the verdict, each stage's scores and reason, and how all was measured."""
    rows = stage_rows(history)
    score_columns = [column for column, title in enumerate(rows[0]) if title.startswith(("dev ", "keep ", "test "))]
    lines = _verdict_lines(history)
    if len(history.rounds) > 1:
        by_round = domain_rows(history)
        lines += [format_table(round_rows(history)), "", format_table(by_round, right=range(3, len(by_round[0]))), ""]
    lines += [format_table(rows, right=score_columns), ""]

    for stage in history.stages_of_round:
        if stage.reason:
            lines.append(printable(f"Stage {stage.index} {stage.status}: {stage.reason}"))
    lines += [printable(line) for line in comparison_lines(history)]

    has_teachers = any(stage.teacher for stage in history.stages_of_round)
    for split, gains in history.summary().items() if has_teachers else ():
        lines.append(
            f"{split} {history.metric}: adaptation {gains['adaptation']:+.2f}, "
            f"then AQG {gains['aqg']:+.2f}, AQD {gains['aqd']:.2f}"
        )

    lines += _measurement_lines(history)
    return "\n".join(lines)


def _verdict_lines(history: RunRecord) -> list[str]:
    verdict = verdict_on(history)
    if verdict is None:
        return []

    rows = verdict_rows(verdict, history.metric)
    lines = [headline(verdict), "", format_table(rows, right=range(1, len(rows[0]) - 1)), ""]
    if sizes := size_rows(history):
        lines += [format_table(sizes, right=(1, 2, 3)), ""]
    notes = [printable(note) for note in verdict_notes(verdict, history)]
    return [*lines, *notes, ""] if notes else lines


def _measurement_lines(history: RunRecord) -> list[str]:
    """How the scores were decoded and computed; nothing if the student has none."""
    if not history.kept or not history.current.dev:
        return []

    search = search_title(history.decoding["num_beams"])
    limit = history.decoding["max_length"]
    at_limit = sum(scores.at_limit for scores in history.current.dev.pairs.values())
    return [f"Decoding: {search}, up to {limit} tokens ({at_limit} dev outputs reach that)", *signatures(history)]
