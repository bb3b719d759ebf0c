"""Teachers whose ids, pieces or whole tokenizers differ from the student's."""

import itertools
import json

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from hf_ka import Teacher
from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.losses.heads import Buffers
from hf_ka.soft_targets.alignment import align_teacher
from hf_ka.soft_targets.buckets import END, OTHER, UNCOVERED, Buckets, Vocabulary, align
from hf_ka.soft_targets.outputs import teacher_outputs
from tests.runs import PLAIN_STEP, assert_close, same_weights, trained
from tests.tiny import pairs, save_tiny, tiny

CPU = torch.device("cpu")


def vocabulary(*pieces):
    texts = [None, None, *(piece.encode() if isinstance(piece, str) else piece for piece in pieces)]
    return Vocabulary({}, texts, frozenset(texts[2:]), end=0, unknown=1)


def ids(side, *pieces):
    rows = [1 if p is None else side.texts.index(p.encode() if isinstance(p, str) else p) for p in pieces]
    return [*rows, 0]


def outputs_of(student, teacher, data=None):
    model, tokenizer = student
    corpus = build_corpus(data or pairs(0, 12), model.config, tokenizer, CorpusSettings("en-de"))
    with Teacher(*teacher).loaded(CPU) as loaded:
        return teacher_outputs(loaded, align_teacher(loaded, corpus, model), CPU)


def test_buckets_and_alignment_by_hand():
    student = vocabulary(" Hund", "e", "hütte", "h", " bellt", " b", "ellt")
    teacher = vocabulary(" Hund", " Hunde", " Hundehaare", "e", "h", "ütte", " b", "ellt")
    buckets = Buckets(student, teacher)
    assert buckets.anchors[2:] == [b" Hund", b" b", b"e", b"ellt", b"h"]
    assert buckets.of_student.tolist() == [END, OTHER, 2, 4, 6, 6, 3, 3, 5]
    assert buckets.of_teacher.tolist() == [END, OTHER, 2, 2, 2, 4, 6, OTHER, 3, 5]
    ours, theirs = ids(student, " Hund", "e", "hütte", " bellt"), ids(teacher, " Hunde", "h", "ütte", " b", "ellt")
    assert align(buckets, ours, theirs) == ([0, 0, 1, 3, 5], [0, 1, 0, 0, 0])
    offsets, rows, inside = buckets.context_tables()
    assert (offsets.tolist(), rows.tolist(), inside.tolist()) == ([0, 0, 2], [3, 4], [4, 4])


def test_unk_and_normalisation_cost_only_their_own_tokens():
    student, teacher = vocabulary(" a", " ", "ß", "ﬁ", "n", " z"), vocabulary(" a", " ", "f", "i", "n", " z")
    ours = ids(student, " a", " ", "ß", " ", "ﬁ", "n", " z")
    theirs = ids(teacher, " a", " ", None, " ", "f", "i", "n", " z")
    assert align(Buckets(student, teacher), ours, theirs)[0] == [0, 1, UNCOVERED, 3, UNCOVERED, 6, 7, 8]


def test_a_script_without_spaces_against_bytes():
    dog = "犬".encode()
    student, teacher = vocabulary(" ", "犬", "が", "走る", "走"), vocabulary(" ", dog[:2], dog[2:], "が", "走", "る")
    ours, theirs = ids(student, " ", "犬", "が", "走る"), ids(teacher, dog[:2], dog[2:], "が", "走", "る")
    assert align(Buckets(student, teacher), ours, theirs)[0] == [0, UNCOVERED, 2, 3, 5]


KINDS = ["marian", "marian-separate", "t5", "m2m100", "nllb", "bart", "mbart50", "mbart"]


@pytest.mark.parametrize("ours, theirs", list(itertools.product(KINDS, KINDS)))
def test_every_pairing_reads_the_position_that_predicts_the_same_text(ours, theirs):
    student, teacher = tiny(ours), tiny(theirs, 1, size=70)
    outputs = outputs_of(student, teacher)
    assert outputs.alignment.foreign is not None and outputs.alignment.coverage > 0.6
    a, b = (Vocabulary.of(tokenizer, len(model.lm_head.weight)) for model, tokenizer in (student, teacher))
    for row in range(len(outputs.corpus)):
        gold, read = outputs.corpus.labels[row], outputs.alignment.labels[row]
        for place, position in enumerate(outputs.alignment.foreign.positions[row]):
            if position != UNCOVERED:
                written = b"".join(a.texts[i] or b"" for i in gold[:place]).lstrip()
                before, after = (
                    b"".join(b.texts[i] or b"" for i in read[:n]).lstrip() for n in (position, position + 1)
                )
                assert written.startswith(before) and after.startswith(written)
    rows = np.arange(len(outputs.corpus))
    probs = outputs.dense(rows, outputs.states(rows)).log_probs(slice(None), Buffers(), "q").exp()
    covered = outputs.covered(rows)
    torch.testing.assert_close(probs.sum(1)[covered], torch.ones(int(covered.sum())))
    assert (probs.gather(1, outputs.gold(rows)[:, None])[covered] > 1e-12).all()


def test_a_foreign_teachers_distribution_is_its_own_summed_by_prefix():
    student, (teacher, tokenizer) = tiny(), tiny("t5", 1, size=90)
    outputs, rows = outputs_of(student, (teacher, tokenizer)), np.array([0])
    pair = pairs(0, 1)[0]["translation"]
    batch = tokenizer("translate English to German: " + pair["en"], text_target=pair["de"], return_tensors="pt")
    expected = {}
    for row, probability in enumerate(teacher(**batch).logits[0, 0].softmax(0).tolist()):
        text = tokenizer.convert_ids_to_tokens(row).replace("▁", " ").encode()
        fits = [anchor for anchor in outputs.anchors[1:] if text.startswith(anchor)]
        anchor = max(fits, key=len, default=b"<other>")
        expected[anchor] = expected.get(anchor, 0) + probability
    found = outputs.dense(rows, outputs.states(rows)).log_probs(slice(0, 1), Buffers(), "q")[0].exp()
    assert dict(zip(outputs.anchors, found.tolist(), strict=True)) == pytest.approx(expected, abs=1e-6)


def test_source_only_pieces_of_a_joint_vocabulary_are_no_anchors():
    student, teacher = tiny(), tiny("t5")
    spm = student[1].spm_target
    shared = student[1].get_vocab().keys() & teacher[1].get_vocab().keys() - {"<pad>", "<unk>"}
    source_only = {piece.replace("▁", " ").encode() for piece in shared if spm.piece_to_id(piece) == spm.unk_id()}
    anchors = outputs_of(student, teacher).anchors
    assert source_only and not source_only & set(anchors) and len(anchors) == len(shared) - len(source_only) + 1


@pytest.mark.parametrize("store", ["live", "compact"])
def test_permuted_ids_and_spare_rows_give_the_same_update(tmp_path, store):
    plain, tokenizer = tiny(seed=1)
    size = len(tokenizer)
    old_of_new = [0, 1, *(2 + torch.randperm(size - 3)).tolist(), size - 1]
    folder = save_tiny(tmp_path / "permuted", seed=1)
    pieces = tokenizer.convert_ids_to_tokens(old_of_new)
    (tmp_path / "permuted/vocab.json").write_text(json.dumps({piece: row for row, piece in enumerate(pieces)}))
    permuted, wide = tiny(seed=1)[0], tiny(seed=1)[0]
    permuted.lm_head.weight.data[:] = plain.lm_head.weight.data[old_of_new]
    permuted.final_logits_bias[:] = plain.final_logits_bias[:, old_of_new]
    wide.resize_token_embeddings(size + 128, mean_resizing=False)
    teachers = (
        Teacher(plain, tokenizer),
        Teacher(permuted, AutoTokenizer.from_pretrained(folder)),
        Teacher(wide, tokenizer),
    )
    runs = [trained(tmp_path / "run", *tiny(), teacher, store=store, **PLAIN_STEP) for teacher in teachers]
    assert [run.stage_facts["vocabulary"] for run in runs] == ["same"] * 3
    assert_close(runs[0].model, runs[1].model)
    assert_close(runs[0].model, runs[2].model)
    assert not same_weights(runs[0].model, trained(tmp_path / "run", *tiny(), None, **PLAIN_STEP).model)


def test_stores_agree_across_vocabularies(tmp_path, zoo):
    live, exact, compact = (
        trained(tmp_path, *tiny(), zoo.foreign, store=s, **PLAIN_STEP) for s in ("live", "exact", "compact")
    )
    assert_close(live.model, exact.model)
    assert_close(live.model, compact.model, 5e-3)
    assert 0.8 < live.state.log_history[0]["coverage"] == pytest.approx(live.stage_facts["coverage"])


def test_only_a_teacher_with_another_vocabulary_is_said_to_have_one(tmp_path, zoo, caplog):
    caplog.set_level("INFO", logger="hf_ka")
    trained(tmp_path, *tiny(), Teacher(*tiny()), **PLAIN_STEP)
    assert "another vocabulary" not in caplog.text

    trainer = trained(tmp_path, *tiny(), zoo.foreign, **PLAIN_STEP)
    assert f"another vocabulary, which covers {trainer.stage_facts['coverage']:.1%} of the tokens" in caplog.text


def test_low_coverage_falls_back_on_translations(tmp_path, caplog):
    data = [{"en": row["en"], "de": row["ru"]} for row in pairs(0, 8, target="ru")["translation"]]
    trainer = trained(tmp_path, *tiny("bart"), Teacher(*tiny("t5")), data, **PLAIN_STEP)
    assert trainer.stage_facts["transfer"] == "sequence" and "covers only" in caplog.text
