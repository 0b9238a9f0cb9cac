import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.errors import SetupError

BASE = """
## Phase 5: Storage
- [ ] 5.1 Tables
- [ ] 5.2 Queries
- [x] 5.10 Backups
## フェーズ6: Agents
- [ ] OPT-01 Reader
- [ ] OPT-02 Writer
- [ ] 7. Screens
  - [ ] 7.1 List
  - [ ] 7.2 Detail
## Loose ends
- [ ] #108 Translations
- [ ] api: Build it
"""
PHASES = "## Phase 1\n- [ ] T1 a\n- [ ] T2 b\n## Phase 2\n- [ ] T3 c\n## Phase 3\n- [ ] T4 d\n- [ ] T5 e\n"


def waits(tasks):
    return {task.id: " ".join(task.depends) for task in tasks}


@pytest.mark.parametrize(
    ("declaration", "depends"),
    [
        (" depends:5.1,OPT-02", "5.1 OPT-02"),
        (" depends: 5.1, opt-02 role:ui", "5.1 OPT-02"),
        (" (depends on 5.1 and 5.2)", "5.1 5.2"),
        (" depends:5.1-5.10", "5.1 5.2 5.10"),
        (" depends:5.1..5.2", "5.1 5.2"),
        (" depends:5.1 5.2", "5.1 5.2"),
        (" depends: [5.1, 5.2]", "5.1 5.2"),
        ("\n  - Depends on 5.1", "5.1"),
        (" depends:5.*", "5.1 5.2 5.10"),
        (" depends:Phase 6", "OPT-01 OPT-02 7.1 7.2"),
        (" depends:7", "7.1 7.2"),
        (" depends:api", "api"),
        ("\n  - 依存: OPT-01〜02", "OPT-01 OPT-02"),
        ("\n  - 依存: #108 (i18n, 2 languages)、5.1", "108 5.1"),
        ("\n  - 依存: なし（基盤）", ""),
        ("\n  - **Depends on**: Task 5.1 / Task 5.2 must be done", "5.1 5.2"),
        ("\n  - Depends on: Queries", "5.2"),
        ("\n  - Depends:\n    - 5.1\n    - 7.2", "5.1 7.2"),
        ("\n  - Depends: Phases 5-6", "5.1 5.2 5.10 OPT-01 OPT-02 7.1 7.2"),
        ("\n  - Depends: all above", "5.1 5.2 5.10 OPT-01 OPT-02 7.1 7.2 108 api"),
    ],
)
def test_declared(read, declaration, depends):
    plan = read(f"{BASE}- [ ] Z9: Last{declaration}\n")
    task = plan.by_id["Z9"]
    assert (task.title, " ".join(task.depends), task.inferred, plan.warnings) == ("Last", depends, None, [])


@pytest.mark.parametrize("name", ["T99", "5.1-5.7", "8.*", "Phase 9", "design"])
def test_unresolved_is_reported_and_not_guessed(read, name):
    plan = read(f"{BASE}- [ ] Z9: Last depends:5.2,{name}\n")
    assert (plan.by_id["Z9"].depends, plan.by_id["Z9"].unresolved) == (("5.2",), (name,))
    assert plan.warnings[0].startswith(f"Plans.md:14: Z9 depends on `{name}`")


def test_a_repeated_id_means_the_one_in_the_same_section(read):
    plan = read("## A\n- [x] T1 old\n## B\n- [ ] T1 new\n- [ ] T2 b depends:T1\n## C\n- [ ] T3 c depends:T1\n")
    assert [plan.by_id[name].title for name in plan.by_id["T2"].depends] == ["new"]
    assert plan.by_id["T3"].unresolved == ("T1",)
    assert [task.title for task in plan.select(["T1"])] == ["new"]


def test_tasks_that_declare_the_same_share_a_tuple(read):
    plan = read(BASE + "## X\n- [ ] X1 a depends:Phase 5\n## Y\n- [ ] Y1 a depends:Phase 5\n")
    assert plan.by_id["X1"].depends is plan.by_id["Y1"].depends


def test_sections_pass_down_what_resolves(read):
    plan = read("## Phase 1\nDependencies: react\n\n- [ ] T1 a\n## Phase 2\n**Depends on**: Phase 1\n\n- [ ] T2 b\n")
    assert waits(plan.tasks) == {"T1": "", "T2": "T1"}
    assert not plan.by_id["T1"].unresolved and "`react`" in plan.warnings[0]


def test_phases_run_in_order_and_share_their_tuples(read):
    tasks = read(PHASES).select([])
    assert waits(tasks) == {"T1": "", "T2": "", "T3": "T1 T2", "T4": "T3", "T5": "T3"}
    assert tasks[0].inferred is None and "phases run in order" in tasks[2].inferred
    assert tasks[3].depends is tasks[4].depends


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("## Backend\n- [ ] T1 a\n## Frontend\n- [ ] T2 b\n", {"T1": "", "T2": ""}),
        ("## Phase 10\n- [ ] T2 b\n## Phase 9\n- [ ] T1 a\n", {"T1": "", "T2": "T1"}),
        ("Phase 1: Base\n- [ ] T1 a\nPhase 2: Top\n- [ ] T2 b\n", {"T1": "", "T2": "T1"}),
        ("## 第一阶段\n- [ ] T1 a\n## 第二阶段\n- [ ] T2 b\n", {"T1": "", "T2": "T1"}),
        (PHASES.replace("[ ] T3", "[x] T3"), {"T1": "", "T2": "", "T4": "T1 T2", "T5": "T1 T2"}),
        (PHASES.replace("T5 e", "T5 e depends:T1"), {"T1": "", "T2": "", "T3": "", "T4": "", "T5": "T1"}),
        (
            "- [ ] T1 a\n- [ ] T2 [P] b\n- [ ] T3 [P] c\n- [ ] T4 d (depends on T1)\n- [ ] T5 e\n",
            {"T1": "", "T2": "T1", "T3": "T1", "T4": "T1 T2 T3", "T5": "T4"},
        ),
        ("## Tests\n- [ ] T1 [P] a\n## Code\n- [ ] T2 [P] b\n", {"T1": "", "T2": "T1"}),
        ("- [ ] T1 [P] a depends:T3\n- [ ] T2 b\n- [ ] T3 c\n", {"T1": "T3", "T2": "T1", "T3": ""}),
        ("- [ ] T1 [P] a depends:none\n- [ ] T2 b depends:none\n", {"T1": "", "T2": ""}),
    ],
)
def test_inferred(read, text, expected):
    assert waits(read(text).select([])) == expected


def test_an_inferred_order_is_derived_among_the_selected(read):
    assert waits(read(PHASES).select(["T4", "T2"])) == {"T2": "", "T4": "T2"}
    assert waits(read("- [ ] T1 a\n- [ ] T2 b depends:T1\n").select(["T2"])) == {"T2": "T1"}


@pytest.mark.parametrize(
    ("selectors", "names"),
    [
        (["5.1-5.10"], "5.1 5.2"),
        (["opt-02", "5.2"], "5.2 OPT-02"),
        (["5.1,#108"], "5.1 108"),
        (["Phase 6"], "OPT-01 OPT-02 7.1 7.2"),
        (["loose ends"], "108 api"),
        (["Storage"], "5.1 5.2"),
        (["5.10"], ""),
    ],
)
def test_select(read, selectors, names):
    assert [task.id for task in read(BASE).select(selectors)] == names.split()


@pytest.mark.parametrize(
    ("text", "selector", "message"),
    [
        (BASE, "OPT-3", "Did you mean `OPT-0"),
        (BASE, "", "has no task"),
        ("## A\n- [ ] T1 a\n## B\n- [ ] T1 b\n", "T1", r"several places .*\(line 2\).*\(line 4\)"),
    ],
)
def test_bad_selectors(read, text, selector, message):
    with pytest.raises(SetupError, match=message):
        read(text).select([selector])


def test_a_cycle_stops_only_its_members(read):
    plan = read("- [ ] T1 a depends:T2\n- [ ] T2 b depends:T3\n- [ ] T3 c depends:T1\n- [ ] T4 d\n")
    with pytest.raises(SetupError, match=r"T1 -> T2 -> T3|T2 -> T3 -> T1|T3 -> T1 -> T2"):
        plan.select([])
    assert len(plan.select(["T4"])) == 1 and "wait for each other" in plan.warnings[0]


def test_find_is_exact(read):
    plan = read("- [ ] T12: Task twelve\n- [ ] **Search**\n")
    assert [plan.find(text).line for text in ("t12", "Task twelve", "T12: Task twelve", "Search")] == [1, 1, 1, 2]
    assert [plan.find(text) for text in ("T1", "Task", "")] == [None] * 3


@given(st.permutations(range(7)), st.lists(st.booleans(), min_size=7, max_size=7), st.sets(st.integers(1, 6)))
def test_inference_never_adds_a_cycle(read, order, flags, declaring):
    lines = [f"- [ ] T{n} {'[P] ' * flags[n]}a{f' depends:T{n - 1}' * (n in declaring)}\n" for n in order]
    tasks, done = read("".join(lines)).select([]), set()
    for _ in tasks:
        done |= {task.id for task in tasks if done.issuperset(task.depends)}
    assert len(done) == 7


def test_expand_takes_tasks_in_any_state(read):
    assert [task.id for task in read(BASE).expand(["5.2-5.10", "7"])] == ["5.2", "5.10", "7.1", "7.2"]


def test_work_for_a_person_runs_only_when_named_and_holds_up_nothing(read):
    plan = read(PHASES.replace("T3 c", "T3 c by:human"))
    assert waits(plan.select(["T2-T4"])) == {"T2": "", "T4": "T2"}
    assert [(task.id, task.title) for task in plan.left_out()] == [("T3", "c")]
    assert plan.select(["Phase 2"]) == plan.left_out(["T3"]) == []
    assert waits(plan.select(["T3"])) == {"T3": ""}
