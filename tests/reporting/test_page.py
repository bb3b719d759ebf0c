import base64
import gc
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.figure import Figure

from hf_ka import substitute_vocabulary
from hf_ka.reporting.page import render_fragment, write_report
from tests import samples
from tests.tiny import pairs, save_tiny


class Page(HTMLParser):
    """The tags, the text, and each plot's texts by its title."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text, self.plots = set(), [], "", {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.addresses += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            self.plots[attributes["alt"].removeprefix("Plot: ")] = [node.text for node in svg.findall(".//{*}text")]

    def handle_data(self, data):
        self.text += data


def test_an_accumulation_shows_every_part_and_needs_no_network(tmp_path):
    write_report(tmp_path / "report.html", samples.accumulation(), samples.examples())
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    scores, losses, shares = page.plots.values()
    assert {"dev", "test", "refused (dev)", "skipped"} <= set(scores)
    assert {"cross-entropy", "teacher", "store", "refused"} <= set(losses) and "beneficial" in shares
    assert "AQG, dev+1.50" in page.text and "Teachers kept1 of 3" in page.text and "▁Datei" in page.text
    assert "BeforeRette die Akte." in page.text and "AfterDie Datei speichern." in page.text
    assert "Feile sparen." not in page.text  # a refused stage is not what came after
    assert all(address.startswith("data:") for address in page.addresses) and not page.tags & {"script", "link"}
    assert "url(" not in page.text and "@import" not in page.text


def test_an_extension_shows_each_pair_and_each_language():
    page = Page(render_fragment(samples.extension(), {}))
    assert {"en-de", "en-uk"} <= set(page.plots["Dev BLEU by pair"]) and "BLEU by stage" not in page.plots
    for title in ("Share of <unk>", "Tokens a sentence", "Entropy, in bits"):
        assert {"uk", "before", "after"} <= set(page.plots[title])
    assert "40.00% → 0.00%" in page.text and ">>ukr<<" in page.text and "AQG" not in page.text


@pytest.mark.parametrize("make", [samples.accumulation, samples.extension])
@pytest.mark.parametrize("scored", [True, False])
def test_a_run_has_a_page_from_its_first_stage(make, scored):
    history = make()
    del history.stages[1:]
    if not scored:
        history.stages[0].dev = history.stages[0].test = None
    page = Page(render_fragment(history, {}))
    assert "acme/base" in page.text and any("BLEU" in title for title in page.plots) == scored


def test_a_diverged_stage_and_many_pairs_can_be_drawn():
    history = samples.accumulation()
    history.stages[3].dev, history.stages[3].log[3]["loss_ce"] = None, float("nan")
    history.directions |= samples.directions(*(f"en-x{i}" for i in range(40)))
    page = Page(render_fragment(history, {}))
    assert "refused" in page.plots["BLEU by stage"] and "en-x39" in page.plots["Dev BLEU by pair"]


@pytest.mark.filterwarnings("error")
def test_names_and_sentences_stay_text():
    text = '</style><script>alert("x")</script> $\\oops{$ {{ 7 * 7 }} 日本語 தமிழ்'
    history = samples.accumulation(text)
    history.student["name"] = history.metric = text
    history.directions[text] = {}
    history.vocabulary = samples.VOCABULARY | {"notes": [text], "markers": {text: text}, "strategy": text}
    with matplotlib.rc_context({"text.usetex": True}):
        page = Page(render_fragment(history, samples.examples(text)))
    assert "script" not in page.tags and f"Source{text}" in page.text and f"Stage 2: {text}" in page.text
    assert text in page.plots[f"Dev {text} by pair"]


def test_the_fragment_leaves_the_notebook_alone():
    settings = matplotlib.rcParams.copy()
    html = render_fragment(samples.accumulation(), samples.examples())
    rules = html.partition("<style>")[2].partition("</style>")[0].strip().splitlines()
    assert rules and all(one.strip().startswith(".hf-ka") for rule in rules for one in rule.split("{")[0].split(","))
    assert not Page(html).tags & {"html", "body"} and dict.__eq__(matplotlib.rcParams, settings)
    gc.collect()
    assert not [one for one in gc.get_objects() if type(one) is Figure]


def test_a_surgery_alone_leaves_a_page_and_displays_in_a_notebook(tmp_path):
    base = save_tiny(tmp_path / "base")
    *_, report = substitute_vocabulary(base, new={"en-ru": pairs(target="ru")}, output_dir=tmp_path / "out")
    assert report._repr_html_() in (html := (tmp_path / "out" / "report.html").read_text("utf-8"))
    page = Page(html)
    assert f"Pieces added{report.added}" in page.text and base in page.text and "Stages" not in page.text
    assert "ru" in page.plots["Share of <unk>"]
