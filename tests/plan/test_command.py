import json

import pytest

from codex_worker.cli.plan import show_plan
from codex_worker.errors import SetupError

PLAN = "## Phase 1\n- [ ] T1 \x1b]0;title\x07One\n- [x] T0 Old\n## Phase 2\n- [ ] T2 Two\n- [?] T3 Odd\n"


def test_shows_the_order_and_why_without_git(tmp_path, capsys):
    (tmp_path / "Plans.md").write_text(PLAN)
    show_plan(tmp_path, [], as_json=False)
    shown, warned = capsys.readouterr()
    assert "  T1  One\n" in shown and "  T2  Two  (after T1)\n" in shown
    assert "phases run in order" in shown and "2 open, 1 done, 1 unknown" in shown
    assert warned.startswith("warning: Plans.md:6: T3 has the unknown state `[?]`")


def test_json_from_a_subfolder_with_the_path_set(checkout, capsys):
    checkout.write({"codex-worker.toml": 'plan = "docs/tasks.md"\n', "docs/tasks.md": PLAN})
    show_plan(checkout.root / "docs", [], as_json=True)
    tasks = json.loads(capsys.readouterr().out)["tasks"]
    assert [(task["id"], task["line"], task["open"], task["depends"]) for task in tasks] == [
        ("T1", 2, True, []),
        ("T0", 3, False, []),
        ("T2", 5, True, ["T1"]),
        ("T3", 6, False, []),
    ]


def test_a_large_stage_is_summed_up(tmp_path, capsys):
    (tmp_path / "Plans.md").write_text("".join(f"- [ ] T{n} [P] a\n" for n in range(50)) + "- [ ] Z1 last\n")
    show_plan(tmp_path, ["T10-T49", "Z1"], as_json=False)
    assert "(after 40 tasks, T10 to T49)" in capsys.readouterr().out


def test_a_finished_selection_is_not_taken_for_an_empty_plan(tmp_path, capsys):
    (tmp_path / "Plans.md").write_text(PLAN)
    show_plan(tmp_path, ["T0"], as_json=False)
    assert capsys.readouterr().out == "No open tasks.\n\nPlans.md as a whole: 2 open, 1 done, 1 unknown.\n"


def test_a_plan_of_plain_bullets_is_told_what_a_task_looks_like(tmp_path, capsys):
    (tmp_path / "Plans.md").write_text("- Add search\n")
    show_plan(tmp_path, [], as_json=False)
    assert "`- [ ] T1: " in capsys.readouterr().out


def test_a_sentence_in_place_of_an_id_is_pointed_to_the_task_option(read):
    with pytest.raises(SetupError, match="--task TEXT"):
        read(PLAN).select(["Add a login page"])


def test_another_file_with_an_unknown_order_and_work_for_a_person(tmp_path, capsys):
    (tmp_path / "todo.md").write_text("- [ ] T1 a\n- [ ] T2 b\n- [ ] T3 Deploy it\n- [ ] T4 c (optional)\n")
    show_plan(tmp_path, [], as_json=False, plan_file="todo.md")
    shown = capsys.readouterr().out
    assert "The order is unknown for T1, T2," in shown and "todo.md: 3 open, 1 optional." in shown
    assert "Work for a person, run only when named by id:\n  T3  Deploy it\n" in shown
