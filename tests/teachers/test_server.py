"""A served teacher, against a mock on the loopback interface."""

import socket
import sqlite3
import sys
import traceback
from contextlib import closing

import pytest

from hf_ka import HfKaError, Teacher, accumulate, screen
from hf_ka.cli.main import main
from hf_ka.errors import TeacherError
from hf_ka.models.directions import Direction
from hf_ka.teachers.backends.server import RETRIES
from tests.chat_server import completion, translating
from tests.runs import QUICK, arguments, corpora, write_corpora
from tests.teachers.asking import CPU, EN_DE, translations
from tests.tiny import sentences

ENGLISH, GERMAN = sentences("en")[:24], sentences("de")[:24]
KEY = "sk-made-up-for-this-test"


def served(server, **options):
    return Teacher("acme/chat", endpoint=server.url, **options)


def test_requests_run_side_by_side_up_to_the_limit_and_keep_their_order(server):
    server.delay = 0.1
    assert translations(served(server, concurrency="4"), ENGLISH + ENGLISH[:2]) == GERMAN + GERMAN[:2]
    assert server.most_in_flight == 4 and sorted(server.sources) == sorted(ENGLISH)

    body = server.bodies[0]
    assert body.keys() == {"model", "messages", "temperature", "max_tokens"}
    assert (body["model"], body["temperature"]) == ("acme/chat", 0)
    assert "from English into German" in body["messages"][0]["content"]


def test_nothing_is_asked_twice_unless_the_question_changes(server):
    translations(served(server), ENGLISH[:4])
    assert translations(served(server, name="renamed", concurrency=2), ENGLISH[:6]) == GERMAN[:6]
    assert len(server.sources) == 6

    for change in ({"prompt": "German:\n\n{source}"}, {"revision": "2"}, {"extra_body": {"seed": 1}}):
        server.sources.clear()
        translations(served(server, **change), ENGLISH[:2])
        assert len(server.sources) == 2


def test_extra_fields_are_added_and_removed(server):
    translations(served(server, extra_body='{"reasoning_effort": "none", "temperature": null}'), ENGLISH[:1])
    assert server.bodies[0]["reasoning_effort"] == "none" and "temperature" not in server.bodies[0]


def test_thoughts_are_removed_and_bad_answers_are_counted(server, caplog):
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "fünf"}]
    cases = {
        "a": (completion("<think>\nHm.\n</think>\n\neins"), "eins"),
        "b": (completion("Hm.\n</think>zwei"), "zwei"),
        "c": (completion("drei", reasoning="Hm.", reasoning_content="Hm."), "drei"),
        "d": (completion(" vier\n\nI hope that this helps."), "vier"),
        "e": (completion(parts), "fünf"),
        "two\nlines": (completion("zwei\nZeilen"), "zwei\nZeilen"),
        "f": (completion("halb \ud83d"), "halb ?"),
        "g": (completion("sechs und", "length"), ""),
        "h": (completion("sieben", "content_filter"), ""),
        "i": (completion(None, reasoning="Hm."), ""),
        "j": (completion("<think>Hm"), ""),
        "k": ((400, {"error": {"message": "too long"}}), ""),
    }
    server.reply = lambda source: cases[source][0]
    for _ in range(2):
        caplog.clear()
        assert translations(served(server), list(cases)) == [expected for _, expected in cases.values()]
        assert "Dropped 5 of 12 answers of acme/chat: 2 cut off, 2 empty, 1 refused." in caplog.text
    assert server.sources[len(cases) :] == ["k"]  # a refusal costs nothing, and may be mended on the server


@pytest.mark.parametrize(
    "label, name",
    [
        ("zh-TW", "Chinese (Traditional, Taiwan)"),
        ("zho_Hans", "Chinese (Simplified)"),
        ("pt-BR", "Portuguese (Brazil)"),
        ("sr-Latn", "Serbian (Latin)"),
        ("rus_Cyrl", "Russian"),
        ("fr_XX", "French"),
        ("ar_AR", "Arabic"),
        ("Legalese", "Legalese"),
    ],
)
def test_the_prompt_names_the_script_and_the_region(server, label, name):
    translations(served(server), ENGLISH[:1], Direction("en", label))
    assert f"from English into {name}. " in server.bodies[0]["messages"][0]["content"]


@pytest.mark.parametrize("reason", ["eos", "eos_token"])
def test_other_words_for_a_whole_answer_are_understood(server, reason):
    server.reply = lambda source: completion("eins", reason)
    assert [translations(served(server), ["one"]) for _ in range(2)] == [["eins"], ["eins"]]
    assert server.sources == ["one"]


def test_a_cache_without_finish_reasons_keeps_its_whole_answers_alone(server, answers_folder):
    translations(served(server), ENGLISH[:2])
    (file,) = answers_folder.rglob("*.sqlite")
    with closing(sqlite3.connect(file, isolation_level=None)) as cache:
        cache.execute("CREATE TABLE answers (request BLOB PRIMARY KEY, content TEXT, complete)")
        cache.execute("INSERT INTO answers SELECT request, content, content = ? FROM replies", GERMAN[:1])
        cache.execute("DROP TABLE replies")

    server.sources.clear()
    assert [translations(served(server), ENGLISH[:2]) for _ in range(2)] == [GERMAN[:2]] * 2
    assert server.sources == ENGLISH[1:2]


def test_opening_words_are_not_taken_for_the_translation(server, caplog):
    cases = {
        "Open": ("Here is the translation:\n\nÖffnen\n\nNote: it is a verb.", "Öffnen"),
        "Close": ("Sure! Here's the German translation: Schließen", "Schließen"),
        "Save": ("**Translation:**\nSpeichern", "Speichern"),
        "Name:": ("Here is the translation:\nName:", "Name:"),
        "two\nlines": ("Here is the translation:\nzwei\nZeilen", "zwei\nZeilen"),
        "Quit": ("Here is the translation:", ""),
        "Print": ("Hier ist die Übersetzung:\nDrucken", ""),
        "Size:": ("Hier ist die Übersetzung:\nGröße:", ""),
        # These only look like opening words.
        "Übersetzung:": ("Translation:", "Translation:"),
        "Hier ist die Übersetzung: gut": ("Here is the translation: good", "Here is the translation: good"),
        "Date:": ("Datum:\n\nI hope that this helps.", "Datum:"),
        "Enter this": ("Geben Sie dies ein:", "Geben Sie dies ein:"),
        "Usage:\nls": ("Aufruf:\nls", "Aufruf:\nls"),
    }
    server.reply = lambda source: completion(cases[source][0])
    assert translations(served(server), list(cases)) == [expected for _, expected in cases.values()]
    assert "Dropped 3 of 13 answers of acme/chat: 3 unclear." in caplog.text


def as_a_reasoning_model(server):
    def reply(source):
        for field, code in (("max_tokens", "unsupported_parameter"), ("temperature", "unsupported_value")):
            if field in server.bodies[-1]:
                return 400, {"error": {"message": "Not with this model.", "param": field, "code": code}}
        return translating(source)

    return reply


def test_a_reasoning_model_is_asked_in_the_fields_that_it_takes(server):
    server.reply = as_a_reasoning_model(server)
    assert translations(served(server, concurrency=1), ENGLISH) == GERMAN
    assert server.bodies[-1].keys() == {"model", "messages", "max_completion_tokens"}
    assert server.bodies[-1]["max_completion_tokens"] > 8000

    assert translations(served(server), ENGLISH) == GERMAN
    assert len(server.sources) == len(ENGLISH) + 2  # each field was refused once, and the second time asked nothing

    assert translations(served(server, extra_body={"max_tokens": 500}), ENGLISH) == GERMAN
    assert server.bodies[-1]["max_completion_tokens"] == 500


def test_a_limit_that_is_too_large_for_one_sentence_stays_in_the_other_requests(server):
    too_large = 400, {"error": {"message": "max_tokens is too large.", "param": "max_tokens"}}
    server.reply = lambda source: too_large if source == ENGLISH[1] else translating(source)
    assert translations(served(server, concurrency=1), ENGLISH[:3]) == [GERMAN[0], "", GERMAN[2]]
    assert all("max_tokens" in body for body in server.bodies)


@pytest.mark.parametrize("ending", ["", "/chat/completions"])
def test_an_azure_deployment_gets_its_version_and_its_own_header(server, monkeypatch, ending):
    monkeypatch.setenv("CHAT_KEY", KEY)
    server.path = "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    endpoint = server.url.replace("/v1", f"/openai/deployments/mine{ending}?api-version=2024-10-21")
    assert translations(Teacher("mine", endpoint=endpoint, api_key_env="CHAT_KEY"), ENGLISH[:1]) == GERMAN[:1]
    assert {name.lower(): value for name, value in server.headers[0].items() if KEY in value} == {"api-key": KEY}


@pytest.mark.parametrize("status", [408, 429, 500, 503, None])
def test_a_passing_fault_is_outlasted(server, status):
    server.reply = lambda source: translating(source) if len(server.sources) > 4 else (status, {})
    assert translations(served(server), ENGLISH[:1]) == GERMAN[:1]


@pytest.mark.parametrize(
    "reply, message, requests",
    [
        ((401, {"error": f"Incorrect key {KEY}"}), "refused the key", 1),
        ((402, {}), "credit is spent", 1),
        ((429, {"error": {"code": "insufficient_quota"}}), "credit is spent", 1),
        ((404, {}), "Check the model's name", 1),
        ((307, {}), "answered 307", 1),
        ((422, {"detail": "unknown field"}), "unknown field", 1),
        ((200, b"<html>\x1b[2J"), "no chat completion", 1),
        ((200, {"choices": []}), "no chat completion", 1),
        ((503, {}), "keeps failing", 1 + RETRIES),
    ],
)
def test_a_lasting_fault_is_named_without_the_key(server, monkeypatch, reply, message, requests):
    monkeypatch.setenv("CHAT_KEY", KEY)
    server.reply = lambda source: reply
    with pytest.raises(TeacherError, match=message) as caught:
        translations(served(server, api_key_env="CHAT_KEY"), ENGLISH[:1])

    shown = "".join(traceback.format_exception(caught.value))
    assert len(server.sources) == requests and KEY not in shown and "\x1b" not in shown


def test_spent_credit_stops_the_requests_and_loses_no_answer(server):
    server.delay = 0.02
    server.reply = lambda source: translating(source) if len(server.sources) <= 6 else (402, {})
    with pytest.raises(TeacherError, match="credit"):
        translations(served(server, concurrency=2), ENGLISH)
    assert len(server.sources) < len(ENGLISH)

    paid_for = server.sources[:6]
    server.sources.clear()
    server.reply = translating
    assert translations(served(server), ENGLISH) == GERMAN
    assert sorted(paid_for + server.sources) == sorted(ENGLISH)


@pytest.mark.parametrize("status, attempts", [(401, 1), (503, 1 + RETRIES)])
def test_no_further_sentence_is_sent_after_a_failure(server, status, attempts):
    server.reply = lambda source: (status, {})
    with pytest.raises(TeacherError):
        translations(served(server, concurrency=1), ENGLISH)
    assert server.sources == ENGLISH[:1] * attempts


def test_a_server_that_is_down_is_named(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(TeacherError, match="cannot be reached"):
            translations(Teacher("chat", endpoint=f"http://127.0.0.1:{closed.getsockname()[1]}"), ENGLISH[:1])


def test_no_secret_of_the_environment_is_sent_unasked(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "HF_TOKEN"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}\napi-key: {KEY}")
    assert translations(served(server), ENGLISH[:1]) == GERMAN[:1]
    assert KEY not in str(server.headers)


def test_a_run_learns_from_a_server_and_stores_neither_key_nor_address(server, tmp_path, zoo, monkeypatch, caplog):
    monkeypatch.setenv("CHAT_KEY", f"{KEY}\n")
    caplog.set_level("DEBUG")
    teacher = served(server, api_key_env="CHAT_KEY")
    args = arguments(tmp_path / "run", adapt=False, **QUICK)
    (screening,) = screen(zoo.student, teacher, args=args, **corpora(test=False))
    stage = accumulate(zoo.student, teacher, args=args, **corpora(test=False)).history.stages[1]

    assert screening.score == pytest.approx(100)
    assert stage.settings["transfer"] == "sequence" and stage.settings["translations"]["better"] > 0
    assert len(server.sources) == len(set(server.sources))
    assert {{name.lower(): value for name, value in one.items()}["authorization"] for one in server.headers} == {
        f"Bearer {KEY}"
    }
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert KEY.encode() not in stored and server.url.encode() not in stored and KEY not in caplog.text


def test_the_cost_counts_what_is_not_answered_yet_and_asks_nothing(server, answers_folder):
    with served(server, prompt="1234{source}").loaded(CPU) as teacher:
        assert teacher.translator.request_cost(EN_DE, ["abcdefgh", "abcd", "abcd"]) == (2, 5, 3)
        assert not server.sources and not answers_folder.exists()
        teacher.translate(EN_DE, ["abcd"])
        assert teacher.translator.request_cost(EN_DE, ["abcdefgh", "abcd"]) == (1, 3, 2)


def test_a_damaged_cache_is_named(server, answers_folder):
    translations(served(server), ENGLISH[:1])
    (file,) = answers_folder.rglob("*.sqlite")
    file.write_bytes(b"torn" * 100)
    with pytest.raises(TeacherError, match=file.name):
        translations(served(server), ENGLISH[:1])


def test_a_cache_that_cannot_be_made_is_named(server, answers_folder):
    answers_folder.touch()
    with pytest.raises(TeacherError, match="name another folder with HF_ASSETS_CACHE"):
        translations(served(server), ENGLISH[:1])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"endpoint": "127.0.0.1:1/v1"}, "an address such as"),
        ({"endpoint": f"http://me:{KEY}@127.0.0.1:1/v1"}, "without a password"),
        ({"endpoint": f"http://127.0.0.1:1/v1?api-version=1&key={KEY}"}, "no query but"),
        ({"endpoint": None, "concurrency": 2}, "Give its endpoint"),
        ({"concurrency": "many"}, "whole number"),
        ({"concurrency": 0}, "whole number"),
        ({"extra_body": "[1]"}, "JSON object"),
        ({"dtype": "float16"}, "Hub id or a folder"),
        ({"api_key_env": "NO_SUCH_KEY"}, "NO_SUCH_KEY that api_key_env names is not set"),
        ({"api_key_env": KEY}, "is not set"),
    ],
)
def test_a_bad_option_is_named(server, options, message):
    with pytest.raises(HfKaError, match=message) as caught:
        translations(Teacher("chat", **{"endpoint": server.url, **options}), ENGLISH[:1])
    assert KEY not in str(caught.value) and not server.sources


def test_the_missing_extra_is_named(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(TeacherError, match="`openai` extra"):
        translations(served(server), ENGLISH[:1])


def test_a_dry_run_counts_the_requests_that_the_command_then_sends(server, tmp_path, zoo, capsys):
    (tmp_path / "more.en").write_text("\n".join(sentences("en")[100:120]))
    words = ["accumulate", "--student", zoo.student, *write_corpora(tmp_path), "--output-dir", str(tmp_path / "run")]
    words += ["--teacher", "acme/chat", f"--teacher-option=endpoint={server.url}", "--teacher-option=concurrency=2"]
    words += ["--monolingual", str(tmp_path / "more.en"), "--splices=0.5", "--max-steps=2", "--no-adapt", "--use-cpu"]

    assert main([*words, "--dry-run"]) == 0 and not server.sources
    planned = capsys.readouterr().out
    assert main(words) == 0 and len(server.sources) > 96 + 30 + 20
    assert f"acme/chat would get up to {len(server.sources)} requests" in planned
