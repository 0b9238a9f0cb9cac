"""The real Claude Code binary, on a Messages API that answers from a script."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

import pytest

USAGE = {"input_tokens": 100, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 20, "output_tokens": 7}


@dataclass
class Call:
    tool: str
    input: dict
    result: str = ""
    failed: bool = False
    id: str = field(default_factory=lambda: f"toolu_{uuid4().hex}")


def bash(command):
    return Call("Bash", {"command": command, "timeout": 600_000})


def read(path):
    return Call("Read", {"file_path": str(path)})


class ScriptedClaude(ThreadingHTTPServer):
    """`script` is a generator function, started for each conversation with the text of its first request.

    It yields a `Call` and gets the tool's result, or yields words to say, an HTTP status to fail with, or None to
    stay silent. What it returns is its last word.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = None
        self.requests = []
        self.calls = []
        self.errors = []
        self.closing = threading.Event()
        self._waiting = {}

    def reply(self, request):
        self.requests.append(request)
        blocks = [block for message in request["messages"] for block in _blocks(message["content"])]
        results = [block for block in blocks if block.get("tool_use_id") in self._waiting]
        if results:
            call, play = self._waiting.pop(results[-1]["tool_use_id"])
            call.result, call.failed = _text(results[-1]["content"]), results[-1].get("is_error", False)
        elif request.get("tools"):
            call, play = None, self.script(_text(blocks))
        else:
            return "A side request, such as for a title."
        try:
            step = play.send(call and call.result)
        except StopIteration as end:
            return end.value or "Done."
        except Exception as error:
            self.errors.append(error)
            return "The script broke."
        if isinstance(step, Call):
            self.calls.append(step)
            self._waiting[step.id] = step, play
        return step

    def run(self, folder, prompt, *flags):
        """One headless session that asks nobody: whatever would need a permission is denied. Returns its result."""
        done = cli(folder, "-p", prompt, "--output-format", "json", "--permission-mode", "manual", *flags)
        if self.errors:
            raise self.errors[0]
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)


def cli(folder, *args):
    return subprocess.run(["claude", *args], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@contextmanager
def scripted_claude(home):
    """Yields the server, and the variables that put the Agent SDK's `claude` on PATH and point it there."""
    programs = home / "bin"
    programs.mkdir()
    (programs / "claude").symlink_to(Path(find_spec("claude_agent_sdk").origin).parent / "_bundled" / "claude")
    with ScriptedClaude() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
        variables = dict.fromkeys((*quiet, "DISABLE_AUTOUPDATER"), "1") | {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
        try:
            yield server, variables
        finally:
            server.closing.set()
            server.shutdown()


@pytest.fixture
def claude(home, monkeypatch):
    with scripted_claude(home) as (server, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield server
        assert not server.errors


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        step = self.server.reply(request) if self.path.partition("?")[0] == "/v1/messages" else 404
        if step is None:
            self.server.closing.wait()
        elif isinstance(step, int):
            error = {"type": "error", "error": {"type": "api_error", "message": "scripted failure"}}
            self._send(step, "application/json", json.dumps(error))
        else:
            events = (f"event: {name}\ndata: {json.dumps({'type': name, **rest})}\n\n" for name, rest in _events(step))
            self._send(200, "text/event-stream", "".join(events))

    def _send(self, status, content_type, body):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _events(step):
    if isinstance(step, Call):
        block = {"type": "tool_use", "id": step.id, "name": step.tool, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(step.input)}, "tool_use"
    else:
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    return [
        ("message_start", {"message": message | {"usage": USAGE}}),
        ("content_block_start", {"index": 0, "content_block": block}),
        ("content_block_delta", {"index": 0, "delta": delta}),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": {"stop_reason": stop}, "usage": USAGE}),
        ("message_stop", {}),
    ]


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content):
    return "\n".join(block["text"] for block in _blocks(content) if "text" in block)
