"""What a scripted worker does in a turn, and what it saw there."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import uuid4

WRONG_HASH = "deadbeef"
REJECTION = "REMARK: the task is not met."

Refusal = tuple[int, Mapping[str, object] | str]
"""An HTTP status, and the fields or the message of its error."""

_SH_BLOCK = re.compile(r"^```sh\n(.*?)^```", re.MULTILINE | re.DOTALL)
_HASH = re.compile(r"^HASH:([0-9a-f]{8})\s*\Z", re.MULTILINE)
_STILL_RUNNING = re.compile(r"Script running with cell ID (\S+)")
_CONTROL_LINE = re.compile(r"[\W_]*(STATUS|GAVE_UP)[*_`]*:")
_FINDING = re.compile(r"^#+ Finding (\d+)", re.MULTILINE)
PROOF_ENDS = "\n--- end of the mandated command ---\n"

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
    say: str | None = "Done."
    """None ends the turn with no message."""
    proof: Literal["right", "wrong", "none"] = "right"
    think: float = 0.0
    """Seconds of silence before the first answer."""
    before: Callable[[], object] | None = None
    """Called once, on the server's thread, as the turn starts. It may block."""
    js: str = ""
    """JavaScript for Codex's `exec` tool, run before `run`: `text(await tools.mcp__notes__search({}))`."""
    refuse: Refusal | None = None
    fail: str | None = None
    """The code of an error inside the stream, such as `context_length_exceeded`."""
    cut: int = 0
    """How many of the turn's streams break off before one is whole."""
    status: str | None = "done"
    """What follows `STATUS:` in the last line, unless `say` ends in a control line of its own."""
    phase: Literal["final_answer", "commentary"] | None = None
    """How the model labels its message."""
    review: Literal["pass", "reject", "clear"] | Mapping[str, object] = "pass"
    """What a reviewer answers about this turn's work."""

    def act(self, instructions: str) -> dict[str, Any]:
        """The tool call that opens the turn."""
        command = mandated_command(instructions)
        mandated = f"(\n{command})\nprintf %s '{PROOF_ENDS}'\n" if command and self.proof == "right" else ""
        program = _PROGRAM.format(js=self.js, command=json.dumps(mandated + self.run))
        return {"type": "custom_tool_call", "call_id": uuid4().hex, "name": "exec", "input": program}

    def wait(self, latest_output: str) -> dict[str, Any] | None:
        """The call that goes back to an unfinished program. Codex sets one aside when the worker is steered."""
        if not (running := _STILL_RUNNING.match(latest_output)):
            return None
        arguments = json.dumps({"cell_id": running[1], "yield_time_ms": 86400000})
        return {"type": "function_call", "call_id": uuid4().hex, "name": "wait", "arguments": arguments}

    def answer(self, output: str, *, structured: bool = False) -> dict[str, Any] | None:
        """The message that ends the turn. A `structured` one follows an output schema, and so has no status line."""
        if self.say is None:
            return None
        text = self._proof_line(output) + self.say
        last_line = self.say.rstrip().rpartition("\n")[2]
        if self.status and not structured and not _CONTROL_LINE.match(last_line):
            text += f"\nSTATUS: {self.status}"
        return message(text) | {"phase": self.phase}

    def verdict(self, prompt: str, schema: Mapping[str, Any]) -> dict[str, Any]:
        """The message in which a reviewer, given `prompt`, judges this turn's work."""
        answer: dict[str, object] = {}
        for name, definition in schema["properties"].items():
            answer[name] = [] if definition.get("type") == "array" else None
        if self.review == "reject":
            answer["findings"] = [{"severity": "major", "message": REJECTION, "path": None, "line": None}]
        elif self.review == "clear":
            numbers = sorted({int(number) for number in _FINDING.findall(prompt)})
            answer["cleared"] = [{"finding": number, "reason": "The task asks for it."} for number in numbers]
        elif isinstance(self.review, Mapping):
            answer |= self.review
        return message(json.dumps(answer))

    @property
    def says_a_verdict(self) -> bool:
        return bool(self.say and self.say.startswith("{") and '"findings"' in self.say)

    def _proof_line(self, output: str) -> str:
        """The right hash is known only from what the mandated command printed."""
        found = _HASH.search(output.rpartition(PROOF_ENDS)[0])
        digest = WRONG_HASH if self.proof == "wrong" else found and found[1]
        return f"AGENTS_SUMMARY: follow the project's rules | HASH:{digest}\n" if digest else ""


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


def mandated_command(instructions: str) -> str:
    """The one that prints AGENTS.md and its hash. Empty if the instructions have none."""
    blocks = [block for block in _SH_BLOCK.findall(instructions) if "AGENTS.md" in block and "HASH" in block]
    return blocks[-1] if blocks else ""


def message(text: str) -> dict[str, Any]:
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
