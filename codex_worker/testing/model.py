"""A model provider on loopback that answers the real Codex from a script."""

import json
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple, Self

from codex_worker.codex.mcp import SCHEMA_IN_PROMPT
from codex_worker.codex.remedies import inside_another_sandbox
from codex_worker.errors import SetupError
from codex_worker.testing.script import Refusal, Seen, Turn

_CONFIG = """\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.apps = false
features.plugins = false

[model_providers.scripted]
name = "A scripted model"
base_url = "{url}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 1
"""
_USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 400},
    "output_tokens": 50,
    "total_tokens": 1050,
}


class _Reply(NamedTuple):
    status: int
    content_type: str
    body: str


class _Request:
    """What Codex asks of the model."""

    def __init__(self, body: dict[str, Any], headers: dict[str, str]) -> None:
        self._body, self._headers = body, headers
        self.items: list[dict[str, Any]] = body["input"]
        self.thread: str = body["prompt_cache_key"]
        self.turn_id: str = json.loads(body["client_metadata"]["x-codex-turn-metadata"])["turn_id"]
        self.prompt_index = max(index for index, item in enumerate(self.items) if item.get("role") == "user")
        self.prompt = _text(self.items[self.prompt_index]["content"])
        self.schema = _output_schema(body, self.prompt)

    @property
    def is_review(self) -> bool:
        return "findings" in self.schema.get("properties", {})

    @property
    def instructions(self) -> str:
        return "\n".join([self._body.get("instructions") or "", *_said(self.items, "developer")])

    def seen(self) -> Seen:
        return Seen(self.thread, self.prompt, json.dumps(self._body, ensure_ascii=False), self._headers)


@dataclass
class _Playing:
    """A turn that has begun. Codex makes several requests for it."""

    turn: Turn
    seen: Seen
    prompt_index: int
    verdict: dict[str, Any] | None = None
    """The message that ends a review, in place of what the turn would say."""
    runs_commands: bool = True
    requests: int = 0


class ScriptedModel:
    """Serves for as long as its `with` block runs.

    A key of `script` is a text that occurs in a thread's prompts. Its turns are played in order, over all threads, and
    the last one repeats. A review uses up none of them: it gets the `review` of the turn whose work it judges.
    """

    def __init__(self, script: dict[str, list[Turn]] | None = None) -> None:
        self.script = {} if script is None else script
        self.review_seconds = 0.0
        self.refusal: Callable[[], Refusal | None] = lambda: None
        """Asked as any turn or review begins. One that it refuses has not begun."""
        self._seen: dict[str, list[Seen]] = {}
        self._reviews: dict[str, list[Seen]] = {}
        self._worked: dict[str, Turn] = {}
        """The latest turn of each key that a worker has played."""
        self._first_prompts: dict[str, str] = {}
        self._playing: dict[tuple[str, str], _Playing] = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        try:
            self._server = _Server(self)
        except OSError as error:
            message = f"The scripted model cannot listen on loopback: {error.strerror}. Run this outside any sandbox."
            raise SetupError(inside_another_sandbox() or message) from error
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}/v1"

    def install(self, home: Path) -> dict[str, str]:
        """Make this the model of a scratch `home`. Returns the variables that point Codex there."""
        folder = home / ".codex"
        config = folder / "config.toml"
        if config.exists() and b"[model_providers.scripted]" not in config.read_bytes():
            raise SetupError(f"{config} is a real Codex config, and would be lost. Give `install` a scratch folder.")
        folder.mkdir(parents=True, exist_ok=True)
        config.write_text(_CONFIG.format(url=self.url))
        return {"HOME": str(home), "CODEX_HOME": str(folder)}

    def turns(self, key: str) -> list[Seen]:
        """The turns of `key` that have begun."""
        with self._lock:
            return list(self._seen.get(key, ()))

    def reviews(self, key: str) -> list[Seen]:
        """The reviews of the work of `key` that have begun."""
        with self._lock:
            return list(self._reviews.get(key, ()))

    def _reply(self, request: _Request) -> _Reply:
        playing = self._playing.get((request.thread, request.turn_id))
        if playing is None:
            if refusal := self.refusal():
                return _refusal(*refusal)
            with self._lock:
                playing = self._begin_review(request) if request.is_review else self._begin_work(request)
            if playing is None:
                return _refusal(400, "No key of the script occurs in this thread's prompts.")
            self._playing[request.thread, request.turn_id] = playing
            if playing.turn.before:
                playing.turn.before()
            self._closing.wait(playing.turn.think + (self.review_seconds if request.is_review else 0))
        return _play(playing, request)

    def _begin_work(self, request: _Request) -> _Playing | None:
        # The task comes first in a thread, and the sections and prompts after it may quote other tasks.
        first_prompt = self._first_prompts.setdefault(request.thread, request.prompt)
        all_prompts = "\n".join(_said(request.items, "user"))
        keys = self._keys_in(_opening(first_prompt)) or self._keys_in(all_prompts)
        if not keys:
            return None
        key = max(keys, key=len)
        playing = self._begin(key, request)
        self._worked[key] = playing.turn
        return playing

    def _begin_review(self, request: _Request) -> _Playing:
        prompt, seen = request.prompt, request.seen()
        tasks = [key for key in self._worked if key in prompt]
        task = min(tasks, key=lambda key: (prompt.index(key), -len(key)), default=None)
        if task is not None:
            self._reviews.setdefault(task, []).append(seen)
        key = self._reviewers_key(prompt, task)
        if key is None:
            work = Turn() if task is None else self._worked[task]
            return _Playing(Turn(), seen, request.prompt_index, work.verdict(prompt, request.schema), False)
        playing = self._begin(key, request)
        if playing.turn.say == Turn.say:
            playing.verdict = playing.turn.verdict(prompt, request.schema)
        return playing

    def _reviewers_key(self, prompt: str, task: str | None) -> str | None:
        """The key whose next turn is written for the reviewer itself, if there is one."""
        if task is None:
            return max(self._keys_in(prompt), key=len, default=None)
        if self._next_turn(task).says_a_verdict:
            return task
        keys = [key for key in self._keys_in(_opening(prompt)) if key not in self._worked and key not in task]
        return max(keys, key=len, default=None)

    def _keys_in(self, text: str) -> list[str]:
        return [key for key in list(self.script) if key in text]

    def _next_turn(self, key: str) -> Turn:
        turns = self.script[key]
        return turns[min(len(self._seen.get(key, ())), len(turns) - 1)]

    def _begin(self, key: str, request: _Request) -> _Playing:
        playing = _Playing(self._next_turn(key), request.seen(), request.prompt_index)
        self._seen.setdefault(key, []).append(playing.seen)
        return playing


def _play(playing: _Playing, request: _Request) -> _Reply:
    turn = playing.turn
    playing.requests += 1
    if turn.refuse:
        return _refusal(*turn.refuse)
    if turn.fail:
        return _stream(failed={"response": {"error": {"code": turn.fail, "message": turn.fail}}})
    if playing.requests <= turn.cut:
        return _stream()
    item = _next_item(playing, request)
    events = {"output_item.done": {"item": item}} if item else {}
    return _stream(**events, completed={"response": {"id": "1", "usage": _USAGE}})


def _next_item(playing: _Playing, request: _Request) -> dict[str, Any] | None:
    turn, seen = playing.turn, playing.seen
    if not playing.runs_commands:
        return playing.verdict
    items = request.items[playing.prompt_index + 1 :]
    outputs = [_text(item["output"]) for item in items if "output" in item]
    if not outputs:
        return turn.act(request.instructions)
    seen.output = "\n".join(outputs)
    seen.steered = tuple(_said(items, "user"))
    return turn.wait(outputs[-1]) or playing.verdict or turn.answer(seen.output, structured=bool(request.schema))


def _opening(prompt: str) -> str:
    """What comes before the prompt's first section."""
    return prompt.partition("\n## ")[0]


def _output_schema(body: dict[str, Any], prompt: str) -> dict[str, Any]:
    if SCHEMA_IN_PROMPT in prompt:
        return dict(json.loads(prompt.rpartition(SCHEMA_IN_PROMPT)[2]))
    output_format = (body.get("text") or {}).get("format") or {}
    return output_format.get("schema") or {}


def _said(items: list[dict[str, Any]], role: str) -> list[str]:
    return [_text(item["content"]) for item in items if item.get("role") == role and "content" in item]


def _text(content: str | list[dict[str, str]]) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _refusal(status: int, error: Mapping[str, object] | str) -> _Reply:
    fields = {"message": error} if isinstance(error, str) else dict(error)
    return _Reply(status, "application/json", json.dumps({"error": fields}))


def _stream(**events: dict[str, Any]) -> _Reply:
    events = {"created": {"response": {"id": "1"}}, **events}
    lines = (json.dumps({"type": f"response.{name}", **fields}) for name, fields in events.items())
    return _Reply(200, "text/event-stream", "".join(f"data: {line}\n\n" for line in lines))


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a Codex that was stopped hangs up
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        data = self.rfile.read(length)
        if len(data) < length:
            raise ConnectionAbortedError
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.model._reply(_Request(json.loads(data), headers))
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.end_headers()
        self.wfile.write(reply.body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are kept in `turns`, not printed."""
