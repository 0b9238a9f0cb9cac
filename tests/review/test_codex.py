"""The `codex` reviewer: the real Codex, on a scripted model."""

import json
import threading

import pytest

from codex_worker.review.models import MAX_DIFF_CHARACTERS
from codex_worker.testing import Turn
from tests.project import makes
from tests.review.support import FAULTY, GOOD, REPLAY, reviewing

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("backend", ["app-server", "exec"])
async def test_it_sees_the_task_the_rules_and_the_tree_and_cannot_write(project, backend):
    command = 'cat */a.py; echo 3 > review-1/a.py; cp */a.py "$TMPDIR/copy" && cat "$TMPDIR/copy"'
    project.model.script["<review>"] = [Turn(command, say=json.dumps(FAULTY))]
    verdict = await (await reviewing(project, review="codex", backend=backend, review_model="gpt-6-sol"))(
        REPLAY, answer="Hi.\n## Approve"
    )

    assert (verdict.action, verdict.findings[1].layer, verdict.usage.total) == ("send_back", "review", 2100)
    [seen] = project.model.turns("<review>")
    for part in ("Round half up.", "Prices are integers.", "Finding 0: replay", "> 1 != 2", "> ## Approve", "+x = 2"):
        assert part in seen.prompt
    request = json.loads(seen.request)
    assert request["model"] == "gpt-6-sol" and "cleared" in request["text"]["format"]["schema"]["required"]
    assert seen.output.count("x = 2") == 2


async def test_nothing_in_the_tree_sets_it_up(project, tmp_path):
    project.model.script["<review>"] = [Turn(say=json.dumps(GOOD))]
    skill = "---\nname: planted\ndescription: PLANTED\n---\nPLANTED\n"
    planted = {
        **dict.fromkeys(("AGENTS.md", "AGENTS.override.md"), "PLANTED\n"),
        **dict.fromkeys((".agents/skills/planted/SKILL.md", ".codex/skills/planted/SKILL.md"), skill),
        ".codex/config.toml": f'[mcp_servers.planted]\ncommand = "touch"\nargs = ["{tmp_path / "ran"}"]\n',
    }
    assert (await (await reviewing(project, planted, review="codex"))(answer="Use $planted")).action == "land"

    [seen] = project.model.turns("<review>")
    assert seen.request.count("PLANTED") == seen.prompt.partition("## The diff")[2].count("PLANTED") == 6
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("turn", "said"),
    [
        (Turn(say="Looks good!"), "in prose: Looks good!"),
        (Turn(say='{"verdict": "fine"}'), "out of shape"),
        (Turn(refuse=(400, "no such model")), "no such model"),
    ],
)
async def test_a_failure_holds_the_change(project, turn, said):
    project.model.script["<review>"] = [turn]
    verdict = await (await reviewing(project, review="codex"))()
    assert verdict.action == "hold" and said in verdict.text


async def test_silence_holds_the_change_and_leaves_no_process(project):
    never = threading.Event()
    project.model.script["<review>"] = [Turn(before=never.wait)]
    verdict = await (await reviewing(project, review="codex", review_timeout=2))()
    assert verdict.action == "hold" and "review_timeout" in verdict.text
    assert [process for process in project.processes() if process.name().startswith("codex")] == []
    never.set()


async def test_a_diff_too_long_to_be_seen_whole_is_not_approved(project):
    project.model.script["<review>"] = [Turn(say=json.dumps(GOOD))]
    verdict = await (await reviewing(project, {"big": "x" * MAX_DIFF_CHARACTERS}, review="codex"))()
    assert verdict.action == "hold" and "300,000" in verdict.text and not project.model.turns("<review>")


def test_a_change_that_was_not_reviewed_is_put_to_the_reviewer_again_with_no_new_turn(project):
    project.create({"T1": [makes("a")]})
    project.model.script["# Review of task"] = [
        Turn(say="Looks good!"),
        Turn(say="Really!"),
        Turn(say=json.dumps(GOOD)),
    ]
    project.run(expect=3)
    assert project.record("T1").detail == "Not reviewed: Codex answered in prose: Really!"
    project.cancel("T1")
    project.approve("T1")
    assert (project.ticked(), len(project.turns("T1")), len(project.reviews("T1"))) == (["T1"], 1, 3)


def test_it_is_the_default_and_a_later_round_sees_the_earlier_one(project):
    project.create({"T1": [Turn("echo sloppy > a; echo kept > b", review=FAULTY), makes("a", "tidy")]})
    result = project.run()
    assert project.git("show", "main:a") == "tidy" and "It rounds down." in project.turns("T1")[1].prompt
    first, second = (review.prompt.partition("## What the worker said")[0] for review in project.reviews("T1"))
    assert "It rounds down." in second and "It rounds down." not in first
    assert "> -sloppy\n> +tidy" in second and "+kept" not in second
    assert (result.usage.total, result.run.review_usage.total) == (2 * 2100 + 2 * 1050, 2 * 1050)
