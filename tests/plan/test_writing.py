import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.errors import SetupError
from codex_worker.plan import PlanFile, Task

TABLE = "| ID | Task | Status |\n|-|-|-|\n"


def text_of(file):
    return file.path.read_bytes().decode()


@pytest.mark.parametrize(
    ("todo", "wip", "done", "rest"),
    [
        ("- [ ] a `cc:TODO`", "- [ ] a `cc:WIP`", "- [x] a `cc:done`", ""),
        ("- [ ] a cc:todo", "- [ ] a cc:wip", "- [X] a cc:DONE", "\n- [X] b cc:DONE\n- [ ] c cc:wip"),
        ("- [] a cc:TODO", "- [] a cc:WIP", "- [x] a cc:完了", "\n\nFinished work says `cc:完了` here."),
        ("- **pm:依頼中** a", "- **cc:WIP** a", "- **cc:完了** a", "\n- **pm:確認済** b"),
        ("## a pm:요청", "## a cc:진행", "## a cc:완료", ""),
        ("## a\nStatus: cc:TODO", "## a\nStatus: cc:WIP", "## a\nStatus: cc:done", ""),
        (TABLE + "| 1 | a | cc:TODO |", TABLE + "| 1 | a | cc:WIP |", TABLE + "| 1 | a | cc:done |", ""),
        (TABLE + "| 1 | a | To do |", TABLE + "| 1 | a | WIP |", TABLE + "| 1 | a | Done |", "\n| 2 | b | Done |"),
        ("- [ ] a", "- [ ] a", "- [x] a", "\n  - [ ] criterion"),
    ],
)
def test_marks_follow_the_style_of_the_file(write, todo, wip, done, rest):
    file = write(todo + rest)
    key = file.read().tasks[0].key
    for state, expected in [("wip", wip), ("todo", todo), ("wip", wip), ("done", done), ("todo", done)]:
        assert file.mark({key: state}) == {key}
        assert text_of(file) == expected + rest


def test_aliases_are_written_back(write):
    file = write("- [ ] a READY\n", READY="todo", SHIPPED="done")
    file.mark({file.read().tasks[0].key: "done"})
    assert text_of(file) == "- [x] a SHIPPED\n"


SHAPES = [
    "- [{box}] Task {n} `{marker}`",
    "* [{box}] **{marker}** Task {n}: 日本語 😀  ",
    "1. [{box}]\tTask {n} says `cc:TODO` here {marker} owns:a/**\n   - [ ] keeps cc:TODO as text\u2028here",
    "### Task {n} ({marker})\n```\n- [ ] Task {n} `cc:TODO`\n```",
    TABLE + "|  {n} | Task {n} \\| cc:TODO |{marker}  |",
]


@given(
    st.lists(st.sampled_from(SHAPES), min_size=1, max_size=13),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.booleans(),
    st.data(),
)
def test_ticking_changes_no_byte_outside_the_box_and_marker(write, shapes, newline, bom, final_newline, data):
    def render(done):
        states = [("x", "cc:done") if n in done else (" ", "cc:TODO") for n in range(len(shapes))]
        blocks = [shapes[n].format(n=n + 1, box=box, marker=marker) for n, (box, marker) in enumerate(states)]
        return (bom + "\n\n## More\n".join(blocks) + "\n" * final_newline).replace("\n", newline).encode()

    file = write(render([]))
    tasks = file.read().tasks
    assert len(tasks) == len(shapes)
    order = data.draw(st.lists(st.integers(0, len(shapes) - 1), min_size=1, max_size=3))
    for count, n in enumerate(order, 1):
        file.mark({tasks[n].key: "wip"})
        file.mark({tasks[n].key: "done"})
        assert file.path.read_bytes() == render(order[:count])


def test_task_1_never_touches_task_12(write):
    file = write("- [ ] Task 12\n- [ ] Task 1\n")
    file.mark({file.read().find("Task 1").key: "done"})
    assert text_of(file) == "- [ ] Task 12\n- [x] Task 1\n"


def test_symlink_and_permissions_are_kept(write, tmp_path):
    real = write("- [ ] a\n").path
    real.chmod(0o640)
    (link := tmp_path / "link.md").symlink_to(real.name)
    file = PlanFile(link)
    file.mark({file.read().tasks[0].key: "done"})
    assert link.is_symlink() and real.read_text() == "- [x] a\n" and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert not list(tmp_path.glob(".*"))


def test_an_edit_between_marks_is_kept(write):
    file = write("- [ ] a `cc:TODO`\n- [ ] b `cc:TODO`\n")
    a, b = file.read().tasks
    file.mark({a.key: "wip", b.key: "wip"})
    file.path.write_text("# Mine\n- [ ] new `cc:TODO`\n- [ ] a `cc:WIP`\n  a note\n")
    assert file.mark({a.key: "done", b.key: "done"}) == {a.key}
    assert text_of(file) == "# Mine\n- [ ] new `cc:TODO`\n- [x] a `cc:done`\n  a note\n"
    file.path.unlink()
    assert file.mark({a.key: "done"}) == set() and not file.path.exists()


def test_an_edit_in_the_middle_of_a_mark_is_kept(write):
    file = write("- [ ] a\n")
    saves = ["- [ ] a\n- [ ] theirs\n"]

    class SavesMeanwhile(dict):
        """The states are looked up after the file is read and before it is replaced."""

        def __getitem__(self, key):
            if saves:
                file.path.write_text(saves.pop())
            return super().__getitem__(key)

    file.mark(SavesMeanwhile({file.read().tasks[0].key: "done"}))
    assert text_of(file) == "- [x] a\n- [ ] theirs\n"


def test_a_twin_added_during_the_run_is_not_ticked(write):
    file = write("## A\n- [ ] Write tests\n")
    (task,) = file.read().tasks
    file.path.write_text("## B\n- [ ] Write tests\n## A\n- [ ] Write tests\n")
    file.mark({task.key: "done"})
    assert text_of(file) == "## B\n- [ ] Write tests\n## A\n- [x] Write tests\n"


@pytest.mark.parametrize("theirs", ["[x] a cc:WIP", "[ ] a cc:完了", "[ ] a cc:blocked", "[ ] a cc:withdrawn"])
@pytest.mark.parametrize("state", ["todo", "wip"])
def test_what_a_person_closed_stays_closed(write, theirs, state):
    file = write("- [ ] a cc:TODO\n")
    (task,) = file.read().tasks
    file.path.write_text(f"- {theirs}\n")
    assert file.mark({task.key: state}) == {task.key}
    assert text_of(file) == f"- {theirs}\n"


def test_threads_lose_no_tick(write):
    file = write("".join(f"- [ ] T{n} a\n" for n in range(20)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda task: file.mark({task.key: "done"}), file.read().tasks))
    assert text_of(file).count("[x]") == 20


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_folder_that_cannot_be_written(write, tmp_path):
    file = write("- [ ] a\n")
    tmp_path.chmod(0o500)
    with pytest.raises(SetupError, match="--no-plan-update"):
        file.mark({file.read().tasks[0].key: "done"})
    tmp_path.chmod(0o700)
    assert file.read().tasks[0].open


@pytest.mark.parametrize(
    ("before", "added"),
    [
        ("* [x] a **cc:完了**\r\n", "* [ ] New **cc:TODO**\r\n  More.\r\n"),
        ("- [ ] a", "\n- [ ] New\n  More.\n"),
        ("## a `pm:依頼中`\n", "\n## Added tasks\n\n- [ ] New `pm:依頼中`\n  More.\n"),
        ("# a cc:TODO\n", "\n# Added tasks\n\n- [ ] New cc:TODO\n  More.\n"),
        (TABLE + "| 1 | a | cc:todo |\n", "\n## Added tasks\n\n- [ ] New cc:todo\n  More.\n"),
    ],
)
def test_add(write, before, added):
    file = write(before.encode())
    old = file.read().tasks
    task = file.add(Task.from_text("New\nMore."))
    assert text_of(file) == before + added
    assert file.read().tasks == [*old, task] and (task.title, task.body, task.open) == ("New", "More.", True)


def test_add_creates_the_file_and_keeps_the_body_from_becoming_tasks(tmp_path):
    file = PlanFile(tmp_path / "docs" / "Plans.md")
    task = file.add(Task.from_text("New\n- [ ] inner cc:TODO\nDepends: nobody"))
    assert file.read().tasks == [task] and (task.title, task.unresolved) == ("New", ()) and "inner" in task.body


def test_add_refuses_to_write_into_an_open_fence(write):
    file = write("```\n")
    with pytest.raises(SetupError, match="code fence"):
        file.add(Task.from_text("New"))
    assert text_of(file) == "```\n"


def test_the_draft_of_a_killed_run_is_cleared_away(write, tmp_path):
    file = write("- [ ] T1: One\n")
    (tmp_path / ".Plans.md.codex-worker.tmp").write_text("- [x] T")
    file.mark({file.read().tasks[0].key: "done"})
    assert (list(tmp_path.glob(".Plans*")), file.path.read_text()) == ([], "- [x] T1: One\n")


def test_a_copy_in_memory_is_ticked_and_reopened(write):
    file = write("")
    todo, done = "\ufeff- [ ] a `cc:TODO`\r\n- [ ] b\r\n".encode(), "\ufeff- [x] a `cc:done`\r\n- [ ] b\r\n".encode()
    key = file.parse(todo).tasks[0].key
    assert file.marked(todo, {key: "done", "gone": "done"}) == done
    assert PlanFile(file.path).marked(done, {key: "todo"}) == todo
    assert text_of(file) == ""


def test_the_file_is_reopened_only_on_request(write):
    file = write("- [x] a\n- [ ] b cc:blocked\n")
    file.mark({task.key: "todo" for task in file.read().tasks}, reopen=True)
    assert text_of(file) == "- [ ] a\n- [ ] b cc:blocked\n"


@pytest.mark.parametrize("settle_seconds", [0, 60])
def test_edits_are_noticed_but_not_our_own_marks(write, monkeypatch, settle_seconds):
    monkeypatch.setattr("codex_worker.plan.watch._SETTLE_SECONDS", settle_seconds)
    file = write("- [ ] a\n- [ ] b\n")
    a, b = file.read().tasks
    file.mark({a.key: "done"})
    assert not file.edited() and not file.edited()
    file.path.write_text("- [x] a\n- [ ] b\n- [ ] c\n")
    assert file.edited()
    file.mark({b.key: "done"})
    assert file.edited()
    file.path.write_bytes(b"\xff")
    with pytest.raises(SetupError):
        file.read()
    assert not file.edited()
    file.path.write_text("- [ ] a\n")
    assert file.edited()
