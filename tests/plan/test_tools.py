"""Plans in the forms that spec-kit, Kiro, OpenSpec and superpowers write."""

from dataclasses import replace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from codex_worker.errors import SetupError
from codex_worker.plan import PlanFile, Task
from codex_worker.plan.stages import find_cycle
from tests.plan.test_order import waits

KIRO = """
# Implementation Plan
- [x] 1. Set up the project
  - _Requirements: 1.1_
- [ ] 2. Coupons
  - [-] 2.1 Add the class
  - [ ]* 2.2 Test the class
  - [~] 2.3 Store it
- [ ] 3. Cart
- [ ] 3.1 Apply a coupon
- [ ] 3.2* Test the cart
- [ ] 4. Wire everything together
  - Import both.
  - [ ]\\* 4.1 Test the whole
"""
SUPERPOWERS = """
# Coupons Implementation Plan
**Goal:** discounts.
## Global Constraints
No floats.
### Task 1: Model
**Files:** `coupon.py`

- [x] **Step 1: Write the failing test**

```markdown
# Usage
```sh
coupon new
```
## Flags
```

- [ ] **Step 2: Implement**
- [ ] **Step 3: Manually test it on a phone**
### Task 2: Docs
Write them.
## Final checklist
- [ ] All is committed
"""


def test_kiro(read):
    plan = read(KIRO)
    assert waits(plan.select()) == {"2.1": "", "2.3": "2.1", "3.1": "2.3", "4": "3.1"}
    assert [task.title for task in plan.left_out()] == ["Test the class", "Test the cart", "Test the whole"]
    assert (plan.by_id["2.1"].state, plan.by_id["4"].body, plan.warnings) == ("wip", "- Import both.", [])
    assert plan.by_id["3.1"].headings == ("Implementation Plan", "3 Cart")


def test_a_container_is_ticked_with_its_last_required_task(write):
    file = write(KIRO)
    keys = {task.id: task.key for task in file.read().tasks}
    file.mark({keys["2.1"]: "done"})
    assert "- [ ] 2. Coupons" in file.path.read_text()
    file.mark({keys["2.3"]: "done"})
    assert "- [x] 2. Coupons\n  - [x] 2.1 Add the class\n  - [ ]* 2.2" in file.path.read_text()
    file.mark({keys["2.3"]: "todo"}, reopen=True)
    assert "- [ ] 2. Coupons" in file.path.read_text()


def test_kiros_waves_overrule_the_numbers(read):
    plan = read("""
        - [ ] 1.1 a
        - [ ] 1.2 b
        - [ ] 2. Checkpoint
        - [ ] 3.1 c
        ```json
        {"waves": [{"id": 0, "tasks": ["1.1", "1.2"]}, {"id": 1, "tasks": ["3.1"]}]}
        ```
    """)
    assert waits(plan.select()) == {"1.1": "", "1.2": "", "2": "1.1 1.2", "3.1": "2"}


def test_a_task_heading_owns_its_steps(read):
    plan = read(SUPERPOWERS)
    model, docs = plan.select()
    assert (model.id, model.title, docs.depends, plan.warnings) == ("1", "Model", ("1",), [])
    assert "coupon.py" in model.body and "Step 2: Implement" in model.body
    assert model.section == "**Goal:** discounts.\n\nNo floats."


def test_ticking_a_heading_ticks_the_steps_that_a_worker_does(write):
    file = write(SUPERPOWERS)
    before = file.path.read_text()
    keys = [task.key for task in file.read().tasks]
    for state in ("wip", "todo"):
        file.mark(dict.fromkeys(keys, state))
        assert file.path.read_text() == before
    file.mark(dict.fromkeys(keys, "done"))
    assert file.path.read_text() == before.replace("[ ] **Step 2", "[x] **Step 2").replace("Task 2", "[x] Task 2")
    assert PlanFile(file.path).read().select() == []
    file.mark(dict.fromkeys(keys, "todo"), reopen=True)
    assert [task.key for task in PlanFile(file.path).read().select()] == keys


@pytest.mark.parametrize(
    ("text", "open_lines"),
    [
        ("## Tarea 1: a\n- [ ] x\n## Tarea 2: b\n- [x] x\n", [1]),
        ("## T-001: a\n- [ ] x\n- [ ] y\n", [1]),
        ("## 1. a\n- [ ] Schritt 1: x\n- [ ] Schritt 2: y\n- [ ] Commit\n", [1]),
        ("## Phase 1\n- [ ] Step 1: x\n- [ ] Step 2: y\n", [2, 3]),
        ("## Task 1: a\n- [ ] 1.1 x\n- [ ] 1.2 y\n", [2, 3]),
        ("## Task 1: a\n### Task 1a: x\n### Task 1b: y\n", [2, 3]),
        ("## Task 1: a ✅\n## Task 2: b (done)\n## Task 3\n**Status:** Done\n## Task 4\nStatus: pending\n", [5]),
        ("## US-1: a\n**Acceptance criteria:**\n- [ ] x\n", [1]),
        ("## US-1: a\n**Acceptance criteria:**\n- [ ] x\n## Work\n- [ ] y\n", [5]),
        ("## Cart\n**Done when:**\n- [ ] x\n## Tax\n**Done when:**\n- [ ] y\n", [1, 4]),
        ("# Task 7: Shop\n## Cart\n- [ ] a\n- [ ] b\n", [3, 4]),
        ("- [ ] Task 1: a\n## Task 1: a\n- [ ] x\n", [1]),
        ("- [ ] T1 a\n- [ ] T2 b\n## Validation\n- [ ] x\n## Bugs\n", [1, 2]),
        ("## Model\n- [ ] a\n## Validation\n- [ ] b\n", [2, 4]),
        ("- [ ] a\n## Definition of done\n- [ ] #1 b\n", [1]),
        ("## Phase 1 cc:done\n- [x] a\n## Phase 2\n- [ ] b\n## Notes\n- [ ] c\n", [4]),
        ("## Phase 1\n- [x] a cc:done\n## Phase 2\n- [ ] b\n", [4]),
        ("## Cart cc:TODO\n### Model\n- [ ] a\n### Table cc:done\n", [3]),
        ("| Version | Feature | Status |\n|-|-|-|\n| v0.2 | Cart | cc:TODO |\n\n## v0.2 - Cart cc:TODO\n", [5]),
    ],
)
def test_what_runs(read, text, open_lines):
    assert [task.line for task in read(text).select()] == open_lines


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("## 1. A\n- [ ] 1.1 a\n- [ ] 1.2 b\n## 2. B\n- [ ] 2.1 c\n", ["", "a", "b"]),
        ("## 1. A\n- [ ] 1.1 a cc:TODO\n- [ ] 1.2 b cc:TODO\n## 2. B\n- [ ] 2.1 c cc:TODO\n", ["", "", "a b"]),
        ("- [ ] 1.1 a cc:TODO\n- [ ] 1.2 b cc:TODO\n- [ ] 2.1 c cc:TODO\n", ["", "", "a b"]),
        ("## 1. A (in parallel)\n- [ ] 1.1 a\n- [ ] 1.2 b\n## 2. B\n- [ ] 2.1 c\n", ["", "", "a b"]),
        ("1. [ ] a\n2. [ ] b\n", ["", "a"]),
        ("- [ ] T1 a\n- [ ] T2 b\n", ["", ""]),
        ("## Task A1: a\n## Task B1: b\n", ["", "a"]),
        ("## Task 1: a\n## Task 2: b\nDependencies: react\n", ["", "a"]),
        ("- [ ] 1. a\n- [ ] 2. b\n- [ ] 3. c\n  - _Depends: 1_\n", ["", "a", "a"]),
        ("- [ ] #1 a\n- [ ] Issue 2: b\n", ["", ""]),
        ("## Этап 1: A\n- [ ] a\n- [ ] b\n## Этап 2: B\n- [ ] c\n", ["", "", "a b"]),
        ("## 一、A\n- [ ] a\n## 二、B\n- [ ] b\n", ["", "a"]),
        ("## Track 1: A\n- [ ] a\n## Track 2: B\n- [ ] b\n", ["", ""]),
        ("## Python 3: upgrade\n- [ ] a\n## Docs\n- [ ] b\n", ["", ""]),
        ("## Setup\n- [ ] a\n## 1. A\n- [ ] b\n## Polish\n- [ ] c\n", ["", "a", "b"]),
        ("- [ ] 1. a\n- [ ] 2. b\n- [ ] 3. c (depends on 1)\n- [ ] 4. d\n", ["", "a", "a", "b c"]),
        ("- [ ] 1. a\n- [ ] 2. b depends:none\n- [ ] 3. c depends:1\n", ["", "", "a"]),
        ("- [ ] 1. a\n- [ ] 2. (P) b\n- [ ] 3. (P) c\n", ["", "a", "a"]),
    ],
)
def test_outline_numbers_give_the_order(read, text, expected):
    plan = read(text)
    assert [" ".join(plan.by_id[name].title for name in task.depends) for task in plan.select()] == expected


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("- [ ] Add charts (optional)", "optional"),
        ("- [ ] T1 [US2] [Future] Add charts", "optional"),
        ("- [ ] Optional: add charts", "optional"),
        ("- [ ] Add charts **[DEFERRED: needs data]** cc:TODO", "optional"),
        ("## Phase 4: Future enhancements\n- [ ] Add charts cc:TODO", "optional"),
        ("## Future roadmap cc:TODO", "optional"),
        ("## Phase 5: 拡張（将来）\n- [ ] Add charts", "optional"),
        ("- [ ] Add charts (optional) cc:TODO", "due"),
        ("- [ ] Add the fields name, age (optional)", "due"),
        ("- [ ] Refuse bookings (future dates)", "due"),
        ("## Optional parameters\n- [ ] Parse them", "due"),
        ("## Tests (OPTIONAL - only if tests requested)\n- [ ] T1 Test it", "due"),
        ("# Future work\n- [ ] Add charts", "due"),
        ("- [ ] Deploy to production cc:TODO", "manual"),
        ("- [ ] T1 [US1] Manually verify the login", "manual"),
        ("- [ ] 実機で動作確認", "manual"),
        ("## 6. Manual testing\n- [ ] 6.1 Log in", "manual"),
        ("## Tasks to perform manually (keys)\n- [ ] Get one", "manual"),
        ("## Keys by:human\n- [ ] Get one", "manual"),
        ("- [ ] Deploy to the fake cloud by:worker", "due"),
        ("- [ ] Deploy script: add a flag", "due"),
        ("- [ ] Manual entry of orders", "due"),
        ("- [ ] Sort by:name", "due"),
    ],
)
def test_what_does_not_run_unasked(read, text, kind):
    plan = read(text)
    (task,) = plan.tasks
    assert (task.optional, task.manual, bool(plan.select())) == (kind == "optional", kind == "manual", kind == "due")
    assert plan.select([task.id]) == [task]


def test_a_dependency_on_a_group_leaves_out_its_optional_tasks(read):
    plan = read("## Phase 1\n- [ ] T1 a\n- [ ] T2 b (optional)\n## Next\n- [ ] T3 c depends:Phase 1\n")
    assert plan.by_id["T3"].depends == ("T1",)


def test_a_task_gets_the_text_of_its_sections_and_its_details(read):
    first, second = read("""
        # Shop
        Prices are in cents. <!-- says who? -->
        ## Legend
        - `cc:TODO` open
        ## Phase 1
        **Goal**: never below zero.

        | ID | Task | Status |
        |-|-|-|
        | T1 | Total | cc:TODO |
        | T2 | Tax | cc:TODO |

        ### Notes
        Round last.
        ## Details
        ### T1 — Total
        Verify: `make total`
        ### Others
        **T2**: use the table
        of rates.
    """).tasks
    assert " ".join(first.section.split()) == "Prices are in cents. **Goal**: never below zero. ### Notes Round last."
    assert (first.details, first.verify) == ("### T1 — Total\nVerify: `make total`", ("make total",))
    assert second.details == "**T2**: use the table\nof rates."


def test_a_long_section_is_cut_and_says_so(read):
    (task,) = read("# Shop\n" + "Background.\n" * 5000 + "## Cart\nThe goal.\n- [ ] a\n").tasks
    assert len(task.section) < 13_000 and task.section.endswith("[The plan has more.]\n\nThe goal.")


def test_spec_files_and_task_files_are_named(tmp_path):
    folder = tmp_path / "openspec/changes/cart"
    (folder / "specs/cart").mkdir(parents=True)
    for name in ("tasks.md", "proposal.md", "specs/cart/spec.md", "notes.md"):
        (folder / name).write_text("- [ ] 1.1 a\n")
    assert PlanFile(folder / "tasks.md").read().tasks[0].specs == ("proposal.md", "specs/cart/spec.md")
    with pytest.raises(SetupError, match=r"--plan FILE.*\n  openspec/changes/cart/tasks.md$"):
        PlanFile(tmp_path / "Plans.md").read()


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("## Acceptance Criteria\n- [ ] #1 It works\n", "Line 2: this checkbox stands among criteria"),
        ("- [x] a cc:done\n## Next\n- [ ] b\n", "Line 3: this checkbox has no marker"),
        ("```\n- [ ] a\n", "never closes"),
        ('\ufeff{"tasks": [{"title": "a"}]}', "is a JSON task file"),
    ],
)
def test_unread_work_is_an_error(read, text, why):
    with pytest.raises(SetupError, match=why):
        read(text).select()


@pytest.mark.parametrize("rest", ["Backlog", "Ideas", "Definition of done"])
def test_a_finished_plan_may_keep_boxes_that_are_not_due(read, rest):
    assert read(f"- [x] a cc:done\n## {rest}\n- [ ] b\n").select() == []


@pytest.mark.parametrize("text", [KIRO, SUPERPOWERS, "## Task 1: a\n", "- [ ] a\n## Future work\n- [ ] b\n"])
def test_an_added_task_runs_last(write, text):
    file = write(text)
    task = file.add(Task.from_text("New"))
    assert file.read().select()[-1] == task


BLOCKS = [
    "## Phase {n}\n",
    "## Phase {n} cc:TODO\n",
    "## {n}. Part\n",
    "## Notes {n}x\n",
    "## Success criteria\n",
    "### Task {n}: Build\n",
    "### Task {n}: Build\nStatus: pending\n",
    "- [ ] Step {n}: Do\n",
    "- [ ] Thing {n}x\n",
    "- [ ] T{n} Thing cc:TODO\n",
    "- [ ] {n}. Group\n- [ ] {n}.1 Thing\n",
    "- [ ] {n}. Thing\n  - note\n  - [ ]* {n}.1 Extra\n",
    "- [ ] {n}. Thing depends:{other}\n",
    "- [ ] {n}. Deploy to production\n",
]


def earlier(tasks):
    """For each task, all that it waits for, directly or not."""
    found = {task.id: set(task.depends) for task in tasks}
    for middle in found:
        for names in found.values():
            if middle in names:
                names |= found[middle]
    return found


@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=9), st.data())
def test_running_a_plan_changes_neither_its_tasks_nor_their_order(write, blocks, data):
    file = write("".join(block.format(n=n, other=max(n - 2, 0)) for n, block in enumerate(blocks, 1)))
    first = file.read()
    assume(not find_cycle([replace(task, depends=()) if task.inferred else task for task in first.tasks]))
    due = [task for task in first.tasks if task.runs_unasked]
    order = earlier(due)
    while due:
        waiting = {task.id for task in due}
        ready = [task for task in due if waiting.isdisjoint(task.depends)]
        task = data.draw(st.sampled_from(ready))
        assert waiting.isdisjoint(order[task.id])
        file.mark({task.key: "done"})
        plan = PlanFile(file.path).read()
        assert [(task.id, task.key) for task in plan.tasks] == [(task.id, task.key) for task in first.tasks]
        assert plan.tasks == file.read().tasks
        due = [task for task in plan.tasks if task.runs_unasked]
        assert {task.id for task in due} == waiting - {task.id}
