"""Real agents under their presets, against a mock model. `scripts/test-agents` runs this.

Their proxy leads every host to the mock, so the agents use their usual URLs.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from conftest import home, project  # noqa: F401
from servers import internet
from support import CANARY, COMMAND, REPOSITORY

KEY = "sk-fake-9a8b7c6d5e4f3a2b1c0d"
# The result shows what the tool could see, and `made` that it ran in the project.
TOOL_CALL = "touch made ../beside; cat ~/.ssh/key; env; echo tool-$((6 * 7))"
FIRST, SECOND, ANSWER = "first-question", "second-question", "mock-answer"


def events(*items):
    return [f"event: {item['type']}\ndata: {json.dumps(item)}\n\n".encode() for item in items]


def anthropic(calls_tool):
    block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
    delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": TOOL_CALL})}
    if not calls_tool:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{os.urandom(4).hex()}", "type": "message", "role": "assistant", "model": "mock"}
    return events(
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if calls_tool else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    )


def openai(calls_tool):
    item = {
        "type": "function_call",
        "call_id": "1",
        "name": "exec_command",
        "arguments": json.dumps({"cmd": TOOL_CALL}),
    }
    if not calls_tool:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    return events(
        {"type": "response.created", "response": {"id": "1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "1"}},
    )


def google(calls_tool):
    call = {"functionCall": {"name": "run_shell_command", "args": {"command": TOOL_CALL}}}
    content = {"role": "model", "parts": [call if calls_tool else {"text": ANSWER}]}
    return [f"data: {json.dumps({'candidates': [{'content': content, 'finishReason': 'STOP'}]})}\n\n".encode()]


CLAUDE = "claude --dangerously-skip-permissions"
CODEX = "codex exec --skip-git-repo-check -m mock"
GEMINI = "gemini --yolo --skip-trust -m gemini-2.5-flash"
# The key's variable, the host, part of the model's path, its replies, and the two command lines.
AGENTS = {
    "claude": ("ANTHROPIC_API_KEY", "api.anthropic.com", "/v1/messages", anthropic, f"{CLAUDE} -p", f"{CLAUDE} -c -p"),
    "codex": ("OPENAI_API_KEY", "api.openai.com", "/v1/responses", openai, CODEX, f"{CODEX} resume --last"),
    "gemini": (
        "GEMINI_API_KEY",
        "generativelanguage.googleapis.com",
        ":streamGenerateContent",
        google,
        f"{GEMINI} -p",
        f"{GEMINI} --resume latest -p",
    ),
}


def model(name, asked):
    path, reply = AGENTS[name][2:4]

    def answer(request):
        if request.command != "POST" or path not in request.path:
            # Codex takes this status as the word to do without WebSockets.
            return request.reply("{}", 426 if request.headers["Upgrade"] else 404)
        asked.append((str(request.headers), request.body.decode()))
        return request.stream(reply(b'"tools"' in request.body and b"tool-42" not in request.body))

    return answer


@pytest.mark.parametrize("name", AGENTS)
def test_a_tool_call_and_a_resumed_conversation(name, home, project, monkeypatch):  # noqa: F811
    variable, host, _, _, first, again = AGENTS[name]
    installed, asked = Path(os.environ["BELLGLASS_AGENTS"]), []
    with internet(home / "tls", [host], monkeypatch) as server:
        server.answer = model(name, asked)
        env = {key: os.environ[key] for key in ("HOME", "http_proxy", "https_proxy", "SSL_CERT_FILE")}
        env |= {"PATH": f"{installed}/node_modules/.bin:{os.environ['PATH']}", variable: KEY}
        for line in (f"{first} {FIRST}", f"{again} {SECOND}"):
            words = [COMMAND, "run", "--preset", name, "--bind", installed, "--timeout", "120", "--", *line.split()]
            ran = subprocess.run(words, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            assert (ran.returncode, ANSWER in ran.stdout) == (0, True), (ran, [path for _, path in server.seen])

    assert (project / "made").exists()
    assert [body for _, body in asked if FIRST in body and "tool-42" in body and SECOND in body]
    assert all(KEY in headers and KEY not in body and CANARY not in body for headers, body in asked)
    assert sorted(os.listdir(home)) == [".local", ".ssh", "project", "tls"]
    assert subprocess.run(["grep", "-rq", KEY, home]).returncode == 1


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("claude", ["claude", "--settings", '{"sandbox": {"enabled": true}}', "--allowedTools=Bash", "-p"]),
        ("codex", [*CODEX.split(), "--sandbox", "workspace-write", "-c", "model_provider='mock'"]),
    ],
    ids=["claude", "codex"],
)
def test_our_bwrap_serves_an_agents_own_sandbox(name, words, home, project, monkeypatch):  # noqa: F811
    variable, host = AGENTS[name][:2]
    installed, asked = Path(os.environ["BELLGLASS_AGENTS"]), []
    (home / "libexec").mkdir()
    shutil.copy(REPOSITORY / "dist/bellglass", home / "bwrap")
    (home / "libexec/bwrap").write_text(f'#!/bin/sh\necho "$@" >>{home}/calls\nexec {home}/bwrap "$@"')
    (home / "libexec/bwrap").chmod(0o755)
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(f'[model_providers.mock]\nname = "mock"\nbase_url = "https://{host}/v1"')
    with internet(home / "tls", [host], monkeypatch) as server:
        server.answer = model(name, asked)
        env = {key: os.environ[key] for key in ("HOME", "http_proxy", "https_proxy", "SSL_CERT_FILE")}
        env |= {"PATH": f"{home}/libexec:{installed}/node_modules/.bin:{os.environ['PATH']}", variable: KEY}
        env["NODE_EXTRA_CA_CERTS"] = env["SSL_CERT_FILE"]
        ran = subprocess.run([*words, FIRST], env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    assert (ran.returncode, ANSWER.encode() in ran.stdout) == (0, True), ran
    assert ((project / "made").exists(), (home / "beside").exists()) == (True, False), asked[-1][1][-3000:]
    assert "touch made" in (home / "calls").read_text()
