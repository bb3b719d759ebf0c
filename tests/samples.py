"""Histories of each shape, with made-up figures and model-written sentences."""

from hf_ka.history.history import History
from hf_ka.history.scores import Scores
from hf_ka.history.stage import Stage
from hf_ka.reporting.token_view import TokenRow, TokenView

VOCABULARY = {
    "format_version": 1,
    "base_model": "acme/base",
    "strategy": "guarded",
    "init": "mean",
    "seed": 0,
    "old_pairs": ["en-de"],
    "new_pairs": ["en-uk"],
    "size_before": 32000,
    "size_after": 32000,
    "kept": 30000,
    "evicted": 2000,
    "added": 2000,
    "overlap": 0.9375,
    "expected_unchanged": 0.97,
    "markers": {"en-uk": ">>ukr<<"},
    "notes": [],
    "languages": [
        {"language": language, "side": "both", "is_new": unk > 0, "sentences": 1200, "unchanged": float(unk == 0)}
        | {"unk_before": unk, "unk_after": 0.0, "length_before": 14 + 50 * unk, "length_after": 14.0}
        | {"entropy_before": 9 - 10 * unk, "entropy_after": 9.0}
        for language, unk in (("en", 0.0), ("de", 0.0), ("uk", 0.4))
    ],
}


def scores(by_pair):
    rest = {"bleu_signature": "tok:13a", "chrf_signature": "nc:6", "sentences": 50, "at_limit": 0, "truncated": 0}
    pairs = {pair: {"score": q, "bleu": q, "chrf": q + 25, **rest} for pair, q in by_pair.items()}
    means = {name: sum(pair[name] for pair in pairs.values()) / len(pairs) for name in ("score", "bleu", "chrf")}
    return Scores.from_dict({**means, "pairs": pairs})


def directions(*pairs):
    return {pair: dict(zip(("source_lang", "target_lang"), pair.split("-"), strict=True)) for pair in pairs}


def teacher(name, license="apache-2.0", revision="0123456789abcdef0123456789abcdef01234567"):
    return {"name": name, "revision": revision, "content": None, "options": {}, "license": license}


def stage(index, kind, status, score=None, **more):
    log = [{"step": s, "loss_ce": 2 / (index + s / 20), "loss_ckd": 0.0, "loss_store": 0.0} for s in range(1, 21)]
    if kind == "teacher":
        log = [e | {"loss_ckd": 0.3, "loss_store": 0.1, "beneficial_share": 0.4, "against_share": 0.1} for e in log]
    dev, test = (score and scores({"en-de": score - gap}) for gap in (0, 1.5))
    return Stage(index, kind, status, dev=dev, test=test, log=log if index and score else [], **more)


def accumulation(name="acme/good", license="apache-2.0"):
    stages = [
        stage(0, "initial", "kept", 20.0),
        stage(1, "adapt", "kept", 24.0, reason="Dev rose."),
        stage(2, "teacher", "kept", 25.5, teacher=teacher(name, license), reason=f"{name} raised dev."),
        stage(3, "teacher", "refused", 23.0, teacher=teacher("acme/poor", "cc-by-nc-4.0"), reason="Dev fell."),
        stage(4, "teacher", "skipped", teacher=teacher("acme/french", None), reason="Wrong language."),
    ]
    student = {"name": "acme/base", "revision": "f" * 40, "license": "apache-2.0"}
    decoding = {"num_beams": 1, "max_length": 64}
    return History(student=student, directions=directions("en-de"), decoding=decoding, stages=stages)


def extension():
    stages = [
        Stage(0, "initial", "reference", dev=scores({"en-de": 30.0})),
        Stage(1, "surgery", "kept", dev=scores({"en-de": 29.5, "en-uk": 0.1})),
        Stage(2, "extend", "kept", dev=scores({"en-de": 30.5, "en-uk": 18.0}), log=stage(2, "extend", "kept", 1).log),
    ]
    history = accumulation()
    history.kind, history.stages, history.vocabulary = "extension", stages, VOCABULARY
    history.directions = directions("en-de", "en-uk")
    return history


def examples(source="Save the file."):
    def translated(output):
        return [{"pair": "en-de", "source": source, "reference": "Datei speichern.", "output": output}]

    row = TokenRow("▁Datei", "learn", 0.9, 0.2, 1.1, [("▁Datei", 0.9)], [(source, 0.6)])
    view = TokenView(source, "Datei speichern.", "acme/good", [row]).to_dict()
    return {
        0: {"translations": translated("Rette die Akte."), "token_views": []},
        2: {"translations": translated("Die Datei speichern."), "token_views": [view]},
        3: {"translations": translated("Feile sparen."), "token_views": []},
    }
