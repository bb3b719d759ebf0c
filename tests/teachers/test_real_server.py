"""The protocol, against `transformers serve` with a real chat model on the loopback interface."""

import os
import socket
import subprocess
import sys
import time

import httpx2 as httpx
import pytest
from huggingface_hub import snapshot_download

from hf_ka import Teacher
from tests.teachers.asking import translations

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Answer in one short sentence. {source}"
QUESTIONS = ["What is the capital of France?", "What is the capital of Italy?"]


@pytest.fixture
def folder():
    try:
        return snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    except (OSError, httpx.HTTPError):
        pytest.skip(f"{MODEL} cannot be downloaded")


@pytest.fixture
def endpoint(folder, answers_folder):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", folder, "--dtype", "float32"]
    address = ["--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([*command, *address], env={**os.environ, "HF_HUB_OFFLINE": "1"}) as process:
        try:
            wait_for(process, port)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def wait_for(process, port):
    deadline = time.monotonic() + 300
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    pytest.fail("transformers serve did not start")


def test_a_served_model_answers_as_the_loaded_one_does(folder, endpoint, caplog):
    served = translations(Teacher(folder, endpoint=endpoint, prompt=PROMPT, concurrency=2), QUESTIONS)
    assert "Paris" in served[0] and "Rome" in served[1]
    assert served == translations(Teacher(folder, prompt=PROMPT), QUESTIONS)

    cut_short = Teacher(folder, endpoint=endpoint, prompt=PROMPT, extra_body={"max_tokens": 2})
    assert translations(cut_short, QUESTIONS[:1]) == [""] and "1 cut off" in caplog.text
