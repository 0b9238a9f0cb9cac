"""The gates that a task brings along: its `Verify:` commands and, in a new project, the checks that it sets up."""

import hashlib
from collections.abc import Iterable, Sequence

from codex_worker.config import Config, Gate
from codex_worker.gates import detect_in, in_project
from codex_worker.pipeline.checks.changes import TaskGate
from codex_worker.pipeline.checks.failures import listed
from codex_worker.repo.repository import Repository
from codex_worker.text import one_line
from codex_worker.values import Finding

MAX_NAME_CHARACTERS = 60


class TaskGates:
    def __init__(self, repo: Repository, config: Config, gates: Sequence[Gate]) -> None:
        self._repo = repo
        self._config = config
        self._is_new_project = config.gates is None and not gates
        # `Verify:` gets the variables, network and time limit of the gate that runs the tests.
        self._template = max(reversed(gates), key=lambda gate: "test" in gate.name, default=Gate(name="-", run="-"))
        self._detected: dict[str, TaskGate] = {}

    def verifying(self, commands: Iterable[str]) -> frozenset[TaskGate]:
        return frozenset(map(self._verify, commands))

    async def detect(self, commit: str, changed: Iterable[str]) -> tuple[frozenset[TaskGate], list[Finding]]:
        """In a project that began with no gates, those that `commit` has, and a finding for code that none covers."""
        if not self._is_new_project:
            return frozenset(), []
        detected = await detect_in(self._repo, self._config, commit)
        gates = frozenset(map(self._named_once, detected.gates))
        if not (ungated := sorted(set(detected.ungated).intersection(changed))):
            return gates, []
        message = f"No test or check covers {listed(ungated)}. Set one up, such as a test script in the manifest."
        return gates, [Finding(layer="structural", rule="ungated", path=ungated[0], message=message)]

    def _verify(self, command: str) -> TaskGate:
        name = f"Verify: {one_line(command, MAX_NAME_CHARACTERS)}"
        if not name.endswith(command):
            name += f" ({hashlib.sha256(command.encode()).hexdigest()[:6]})"
        settings = self._template.model_dump() | {"name": name, "run": in_project(self._repo, command), "junit": []}
        return TaskGate(command, is_verify=True, gate=Gate.model_validate(settings))

    def _named_once(self, gate: Gate) -> TaskGate:
        """Reports are compared by name, and detection may give one name to different commands as a project grows."""
        if gate.run not in self._detected:
            taken = {each.gate.name for each in self._detected.values()}
            name = f"{gate.name}-{len(taken) + 1}" if gate.name in taken else gate.name
            named = Gate.model_validate(gate.model_dump() | {"name": name})
            self._detected[gate.run] = TaskGate(gate.run, is_verify=False, gate=named)
        return self._detected[gate.run]
