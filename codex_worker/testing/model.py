"""A model provider on loopback that answers the real Codex from a script."""

import json
import sys
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple, Self

from codex_worker.errors import SetupError
from codex_worker.testing.script import Seen, Turn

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


class _Playing:
    """A turn that has begun. Codex makes several requests for it."""

    def __init__(self, turn: Turn, seen: Seen, start: int) -> None:
        self.turn, self.seen, self.start = turn, seen, start
        self.requests = 0


class ScriptedModel:
    """Serves for as long as its `with` block runs.

    A key of `script` is a text that occurs in a thread's user messages; the longest that does wins. Its turns are
    played in order, over all threads, and the last one repeats.
    """

    def __init__(self, script: dict[str, list[Turn]] | None = None) -> None:
        self.script = {} if script is None else script
        self._seen: dict[str, list[Seen]] = {}
        self._playing: dict[tuple[str, str], _Playing] = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        self._server = _Server(self)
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

    def _reply(self, request: dict[str, Any], headers: dict[str, str]) -> _Reply:
        playing = self._find_turn(request, headers)
        if playing is None:
            return _refusal(400, "No key of the script occurs in this thread's messages.")
        turn, items = playing.turn, request["input"][playing.start + 1 :]
        playing.requests += 1
        if playing.requests == 1:
            if turn.before:
                turn.before()
            self._closing.wait(turn.think)
        if turn.refuse:
            return _refusal(*turn.refuse)
        if turn.fail:
            return _stream(failed={"response": {"error": {"code": turn.fail, "message": turn.fail}}})
        if playing.requests <= turn.cut:
            return _stream()
        if outputs := [_text(item["output"]) for item in items if "output" in item]:
            playing.seen.output = "\n".join(outputs)
            playing.seen.steered = tuple(_said(items, "user"))
            item = turn.wait(outputs[-1]) or turn.answer(playing.seen.output)
        else:
            item = turn.act("\n".join([request.get("instructions") or "", *_said(request["input"], "developer")]))
        return _stream(**{"output_item.done": {"item": item}, "completed": {"response": {"id": "1", "usage": _USAGE}}})

    def _find_turn(self, request: dict[str, Any], headers: dict[str, str]) -> _Playing | None:
        items, thread = request["input"], request["prompt_cache_key"]
        turn_id = json.loads(request["client_metadata"]["x-codex-turn-metadata"])["turn_id"]
        said = "\n".join(_said(items, "user"))
        with self._lock:
            if (thread, turn_id) not in self._playing:
                key = max((key for key in list(self.script) if key in said), key=len, default=None)
                if key is None:
                    return None
                start = max(index for index, item in enumerate(items) if item.get("role") == "user")
                seen = Seen(thread, _text(items[start]["content"]), json.dumps(request, ensure_ascii=False), headers)
                earlier, turns = self._seen.setdefault(key, []), self.script[key]
                self._playing[thread, turn_id] = _Playing(turns[min(len(earlier), len(turns) - 1)], seen, start)
                earlier.append(seen)
            return self._playing[thread, turn_id]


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
        reply = self.server.model._reply(
            json.loads(data), {name.lower(): value for name, value in self.headers.items()}
        )
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.end_headers()
        self.wfile.write(reply.body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are kept in `turns`, not printed."""
