"""What a scripted worker does in a turn, and what it saw there."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import uuid4

WRONG_HASH = "deadbeef"

_SH_BLOCK = re.compile(r"^```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)
_HASH = re.compile(r"^HASH:([0-9a-f]{8})\s*\Z", re.MULTILINE)
_STILL_RUNNING = re.compile(r"Script running with cell ID (\S+)")
_PROOF_ENDS = "\n--- end of the mandated command ---\n"

# Codex hands back a command that outlasts `yield_time_ms` as a session, to be asked again.
_PROGRAM = """\
// @exec: {{"yield_time_ms": 86400000}}
{js}
let step = await tools.exec_command({{cmd: {command}, yield_time_ms: 30000}}), printed = step.output;
while (step.session_id !== undefined && step.session_id !== null) {{
  step = await tools.write_stdin({{session_id: step.session_id, chars: "", yield_time_ms: 30000}});
  printed += step.output;
}}
text(printed);
"""


@dataclass
class Turn:
    """One Codex turn: the worker runs the mandated command and `run`, then answers."""

    run: str = "true"
    say: str = "Done."
    proof: Literal["right", "wrong", "none"] = "right"
    think: float = 0.0
    """Seconds of silence before the first answer."""
    before: Callable[[], object] | None = None
    """Called once, on the server's thread, as the turn starts. It may block."""
    js: str = ""
    """JavaScript for Codex's `exec` tool, run before `run`: `text(await tools.mcp__notes__search({}))`."""
    refuse: tuple[int, Mapping[str, object] | str] | None = None
    """An HTTP status, and the fields or the message of its error."""
    fail: str | None = None
    """The code of an error inside the stream, such as `context_length_exceeded`."""
    cut: int = 0
    """How many of the turn's streams break off before one is whole."""

    def act(self, instructions: str) -> dict[str, Any]:
        """The tool call that opens the turn."""
        blocks = [block for block in _SH_BLOCK.findall(instructions) if "AGENTS.md" in block and "HASH" in block]
        mandated = f"(\n{blocks[-1]})\nprintf %s '{_PROOF_ENDS}'\n" if blocks and self.proof == "right" else ""
        program = _PROGRAM.format(js=self.js, command=json.dumps(mandated + self.run))
        return {"type": "custom_tool_call", "call_id": uuid4().hex, "name": "exec", "input": program}

    def wait(self, latest_output: str) -> dict[str, Any] | None:
        """The call that goes back to an unfinished program. Codex sets one aside when the worker is steered."""
        if not (running := _STILL_RUNNING.match(latest_output)):
            return None
        arguments = json.dumps({"cell_id": running[1], "yield_time_ms": 86400000})
        return {"type": "function_call", "call_id": uuid4().hex, "name": "wait", "arguments": arguments}

    def answer(self, output: str) -> dict[str, Any]:
        """The message that ends the turn. The right hash is known only from what the mandated command printed."""
        found = _HASH.search(output.rpartition(_PROOF_ENDS)[0])
        digest = WRONG_HASH if self.proof == "wrong" else found and found[1]
        proof = f"AGENTS_SUMMARY: follow the project's rules | HASH:{digest}\n" if digest else ""
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": proof + self.say}]}


@dataclass
class Seen:
    """One turn from the model's side."""

    thread: str
    prompt: str
    request: str
    """The turn's first request, whole, as JSON."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Those of that request, by lower-case name."""
    output: str = ""
    """What its commands and tools printed."""
    steered: tuple[str, ...] = ()
    """What was said to the worker in the course of the turn."""
