"""Carrying out, within a run, the decisions that commands have left in the store."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from codex_worker import clock
from codex_worker.briefing.prompts import Prompts
from codex_worker.errors import SetupError
from codex_worker.events import Notice
from codex_worker.pipeline.admission import Admission
from codex_worker.pipeline.commands.decisions import decide
from codex_worker.pipeline.dispatcher import Dispatcher, is_untouched
from codex_worker.pipeline.pauses import Stop
from codex_worker.pipeline.state import RunState, apply_stored
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import Tasks
from codex_worker.records import Decision, Key, TaskRecord

STEER_TIMEOUT = 10


@dataclass
class DecisionHandler:
    state: RunState
    tasks: Tasks
    dispatcher: Dispatcher
    admission: Admission
    stop: Stop
    prompts: Prompts
    steer: Callable[[Key, str], Awaitable[bool]]
    backend: str

    async def carry_out_all(self) -> None:
        store = self.state.store
        for number, decision in store.decisions().items():
            try:
                event = await self._prepare(decision)
            except SetupError as refusal:
                store.answer(number, str(refusal))
                continue
            with self.tasks.batch(), store.transaction():
                store.answer(number, None)
                if event and decision.key:
                    self.state.apply(decision.key, event)
                    self._look_again()
                if isinstance(event, on.Retried):  # the PM may have mended something outside the code
                    self.dispatcher.merger.blame.start_over()

    async def _prepare(self, decision: Decision) -> on.DecisionEvent | None:
        """Do all that takes time. Returns what is to happen to a task that goes on."""
        if not decision.key:
            await self._cancel_run()
            return None
        if not (record := self.state.store.task(decision.key)):
            raise SetupError("That task has left the plan.")
        event = decide(record, decision, self.prompts)
        if decision.kind == "steer":
            await self._steer(record, decision.text)
        elif isinstance(event, on.Cancelled) and record.key in self.tasks:
            await self._cancel([record.key])
        elif isinstance(event, on.Cancelled):
            apply_stored(self.state.store, record, event)
        elif event:
            if record.key not in self.tasks:
                await self.admission.bring_in(record)
            return decide(self.state[record.key], decision, self.prompts)
        return None

    def _look_again(self) -> None:
        """What was set aside for want of a task may now get it."""
        for key, task in self.tasks.items():
            if task.progress.stuck or task.progress.parked:
                task.progress.stuck = task.progress.parked = None
                self.tasks.changed(key)

    async def _cancel_run(self) -> None:
        dispatcher = self.dispatcher
        in_progress = {*dispatcher.running, *dispatcher.scheduler.requests, *dispatcher.merger.queue.changes}
        begun = [key for key in in_progress if not is_untouched(self.state[key]) and self.state[key].state != "review"]
        self.stop.request("The run was cancelled. The same command resumes the tasks that had not begun.")
        await self._cancel(begun)

    async def _cancel(self, keys: Collection[Key]) -> None:
        async with self.dispatcher.suspended(keys):
            with self.tasks.batch():
                for key in keys:
                    if self.state[key].state != "done":
                        self.state.apply(key, on.Cancelled())

    async def _steer(self, record: TaskRecord, text: str) -> None:
        async with clock.time_limit(STEER_TIMEOUT):
            if await self.steer(record.key, text):
                self.state.emit(Notice(task=record.id, text=f"Steered: {text}"))
                return
        when = "now" if self.backend == "app-server" else f"on the {self.backend} backend"
        raise SetupError(f"{record.id}'s worker cannot be steered {when}. Use `retry {record.id} --feedback` later.")
