"""The look at the real settings before a run."""

import shlex
import subprocess

import pytest

from codex_worker.codex import Codex, ResolvedRole, archive_threads, check_settings, resume_command
from codex_worker.errors import SetupError
from codex_worker.testing import Turn
from codex_worker.testing.fixtures import OnBench


class TestCheck(OnBench):
    async def test_another_provider_may_have_any_model(self, bench, codex):
        bench.model.refusal = lambda: pytest.fail("a model was asked")
        bench.configure_codex(keys="model = 'gpt-6-sol'")
        config = bench.codex_config.read_text()
        roles = [bench.role("model = 'local'\neffort = 'deep'"), bench.role("sandbox = 'read-only'\nnetwork = true")]
        status = await check_settings(codex, roles)

        assert (status.model, status.effort, status.window) == ("gpt-6-sol", "medium", None)
        assert bench.codex_config.read_text() == config and not bench.saved_threads()

    async def test_an_effort_that_the_model_lacks_is_refused_with_its_place(self, bench, codex):
        with pytest.raises(SetupError, match=r"no effort `hgih`.*codex-worker\.toml, for `it`.*high"):
            await check_settings(codex, [bench.role("effort = 'hgih'")])
        bench.configure_codex(keys="model = 'gpt-5.5'\nmodel_reasoning_effort = 'max'")
        with pytest.raises(SetupError, match=r"`gpt-5\.5` has no effort `max`.*Codex's own config"):
            await check_settings(codex, [ResolvedRole()])

    async def test_an_approval_policy_that_codex_overrides_is_refused(self, bench, wrapped):
        overriding = wrapped("""sed -u 's/"never"/"on-request"/g' | codex "$@" """)
        with pytest.raises(SetupError, match=r"approval policy.*administrator"):
            await check_settings(overriding, [ResolvedRole()])

    async def test_a_rejected_key_cannot_be_renewed(self, bench, codex, monkeypatch):
        monkeypatch.setattr("codex_worker.codex.binary.SECOND_LOOK_SECONDS", 0)
        assert not await codex.is_logged_in()


class TestHistory(OnBench):
    async def test_the_command_for_a_person_resumes_an_archived_thread(self, bench, codex, wrapped):
        thread = (await bench.play(Turn())).thread
        await archive_threads(codex, {thread: "T1: Add\na greeting"})
        assert "T1: Add a greeting" in bench.codex_config.with_name("session_index.jsonl").read_text()

        without_a_terminal = wrapped('if [ "$1" = resume ]; then printf "%s|" "$@"; else codex "$@"; fi')
        typed = shlex.join(resume_command(without_a_terminal, thread, bench.checkout))
        for _ in ("archived", "not archived"):
            done = subprocess.run(typed, shell=True, capture_output=True, text=True)
            assert done.stdout == f"resume|--sandbox|workspace-write|{thread}|--cd|{bench.checkout}|"
            assert len(bench.saved_threads()) == 1

    async def test_archiving_fails_nothing(self, bench, wrapped):
        thread = (await bench.play(Turn())).thread
        await archive_threads(wrapped("exit 1"), {thread: "T1"})
        assert bench.saved_threads()


@pytest.mark.parametrize(("version", "is_used"), [("0.144.4", False), ("0.153.4", True), ("0.0.0", True)])
def test_a_codex_that_is_too_old_gives_way_to_the_bundled_one(wrapped, monkeypatch, version, is_used):
    script = wrapped(f"echo codex-cli {version}").path
    on_path = script.rename(script.with_name("codex"))
    monkeypatch.setenv("PATH", str(on_path.parent))
    assert (Codex.find().path == on_path) == is_used
