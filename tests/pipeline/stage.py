"""One scene through the real run loop and real git. Unlike in `simulation.py`, the test says what happens, and when."""

from collections import defaultdict

import anyio

import codex_worker
from codex_worker.gates import GateReport, GateResult, TestResults
from codex_worker.repo.repository import Repository
from codex_worker.store import Store
from tests.pipeline.backend import AGENTS, MadeUpBackend

PROTECTED = {".mcp.json": "{}\n"}
MAJOR = [codex_worker.Remark(severity="major", message="It is not there.")]


def turn(files=None, status="STATUS: done", after=None):
    """A turn that writes these files, once the condition `after` holds. None deletes a file."""

    async def play(folder):
        if after:
            await when(after)
        for name, text in (files or {}).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).unlink(missing_ok=True) if text is None else (folder / name).write_text(text)
        return status

    return play


async def when(condition):
    """A condition that never holds lets the scene go on, so that the test fails and does not hang."""
    with anyio.move_on_after(20):
        while not condition():
            await anyio.sleep(0.01)


class Stage:
    """The backend, the gate runner and the reviewer. By default task `A` writes `A.txt`, and all is well."""

    fingerprint = "staged"
    slots = 2

    def __init__(self, checkout, plan, files=None, parallel=3):
        """`plan` gives each task's id what follows its title."""
        self.checkout = checkout
        self.turns = {name: [turn({f"{name}.txt": name})] for name in plan}
        """The last of each is played again."""
        self.prompts = defaultdict(list)
        self.requests = defaultdict(list)
        self.gated = []
        """The files of each commit, as its gate began."""
        self.has_reports = True
        self._backend = MadeUpBackend(self._take_turn)
        text = "".join(f"- [ ] {name}: Make {name} {rest}\n" for name, rest in plan.items())
        config = f'parallel = {parallel}\ngates = [{{ name = "test", run = "true" }}]\n'
        checkout.commit({"AGENTS.md": AGENTS, "Plans.md": text, "codex-worker.toml": config, **(files or {})})
        self.repo = Repository.locate(checkout.root)

    def orchestrator(self, **options):
        seams = {
            "backend": self._backend,
            "gate_runner": self,
            "reviewer": None if "review" in options else self._review,
        }
        return codex_worker.Orchestrator(self.checkout.root, **seams, **options)

    async def play(self, **options):
        """Run the plan, and give each task's state."""
        return states(await self.orchestrator(**options).run())

    def record(self, name):
        with Store(self.repo.state_dir) as store:
            return next((record for record in store.tasks() if record.id == name), None)

    def is_in(self, name, *some_states):
        return bool((record := self.record(name)) and record.state in some_states)

    def has_gated(self, name):
        return any(name in files for files in self.gated)

    # For a test to replace

    async def tests(self, files):
        """Whether each test passes in a commit with these files. The test `a` lies in `tests/test_a.py`."""
        return {"old": True}

    async def review(self, request):
        return []

    # The seams

    async def _take_turn(self, name, prompt, folder):
        self.prompts[name].append(prompt)
        script = self.turns[name]
        return await (script.pop(0) if len(script) > 1 else script[0])(folder)

    async def run(self, job, watcher):
        """A `Verify:` command is the name of a file that has to be there."""
        files = set(await self.repo.files(job.commit))
        self.gated.append(files)
        tests = await self.tests(files)
        failed = {name: f"tests/test_{name}.py" for name, passes in tests.items() if not passes}
        report = TestResults(passed=tests.keys() - failed, failed=dict.fromkeys(failed, "It failed."), files=failed)
        result = GateResult(name="test", passed=not failed, tests=report if self.has_reports else None)
        verified = [GateResult(name=gate.name, passed=gate.run in files) for gate in job.extra]
        return GateReport(results=[result, *verified])

    async def _review(self, request):
        self.requests[request.task.id].append(request)
        return await self.review(request)


def states(result):
    return {task.id: task.state for task in result.tasks}
