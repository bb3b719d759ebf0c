"""Bar charts of each language before and after a vocabulary substitution."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hf_ka.history.records import LanguageRecord, surgery_record
from hf_ka.reporting.plots import BLUE, GREY, Plot, make_plot
from hf_ka.terminal import printable

_BAR_WIDTH = 0.38
_BAR_OFFSET = 0.2  # from the language's tick
_MANY_LANGUAGES = 9  # from here on, their names need a smaller font


def vocabulary_plots(vocabulary: Mapping[str, object]) -> list[Plot]:
    """The share of unknown tokens, the sentence length and the entropy, from a surgery's report."""
    languages = surgery_record(vocabulary)["languages"]
    if not languages:
        return []

    names = [_tick_label(language) for language in languages]
    unknown = [(language["unk_before"], language["unk_after"]) for language in languages]
    lengths = [(language["length_before"], language["length_after"]) for language in languages]
    entropies = [(language["entropy_before"], language["entropy_after"]) for language in languages]
    return [
        _bar_chart("Share of <unk>", names, unknown, as_percent=True),
        _bar_chart("Tokens a sentence", names, lengths),
        _bar_chart("Entropy, in bits", names, entropies),
    ]


def _tick_label(language: LanguageRecord) -> str:
    name = printable(language["language"])
    return f"{name}\nnew" if language["is_new"] else name


def _bar_chart(
    title: str, names: Sequence[str], changes: Sequence[tuple[float, float]], as_percent: bool = False
) -> Plot:
    """Two bars for each language. `changes` holds its values before and after."""
    ticks = range(len(names))
    before, after = zip(*changes, strict=True)

    def draw(axes: Axes) -> None:
        axes.bar([x - _BAR_OFFSET for x in ticks], before, _BAR_WIDTH, color=GREY, label="before")
        axes.bar([x + _BAR_OFFSET for x in ticks], after, _BAR_WIDTH, color=BLUE, label="after")

        axes.set_xticks(ticks, names, fontsize=9 if len(names) < _MANY_LANGUAGES else 6)
        axes.set_ylim(0, max(axes.dataLim.ymax * 1.05, 0.01))
        if as_percent:
            axes.yaxis.set_major_formatter(PercentFormatter(1))

    return make_plot(title, draw)
