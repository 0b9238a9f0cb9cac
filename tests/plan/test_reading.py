import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.errors import SetupError
from codex_worker.plan import PlanFile, Task


def titles(plan):
    return [task.title for task in plan.tasks]


@pytest.mark.parametrize(
    ("line", "state"),
    [
        ("- [ ] Ship it `cc:TODO`", "todo"),
        ("- [ ] **Ship it** `cc:WIP`", "wip"),
        ("* [ ] Ship it cc:todo", "todo"),
        ("1. [ ] Ship it (CC:Todo)", "todo"),
        ("- [ ] **cc:TODO** Ship it", "todo"),
        ("- **cc:TODO**: Ship it", "todo"),
        ("- Ship it — `pm:依頼中`", "todo"),
        ("- [ ] Ship it `cursor:依頼中`", "todo"),
        ("- [ ] Ship it pm:요청", "todo"),
        ("-[ ] Ship it cc: TODO", "todo"),
        ("-\u3000[\u3000]\u00a0Ship it `cc：ＴＯＤＯ`", "todo"),
        ("### Ship it `cc:TODO`", "todo"),
        ("| # | Task | Size |\n|-|-|-|\n| 1 | Ship it `cc:TODO` | S |", "todo"),
        ("Done | Task\n---|---\n[x] | Ship it", "done"),
        ("### Ship it\n\n**Status**: `cc:TODO`", "todo"),
        ("- [ ] Ship it\n  - 状態: cc:WIP", "wip"),
        ("- [ ] Ship it <!-- cc:done -->", "todo"),
        ("- [ ] Ship it `cc:完了`", "done"),
        ("- [ ] Ship it `cc:done` [a1b2c3d]", "done"),
        ("- [ ] Ship it `cc:完了 (2026-01-05)`", "done"),
        ("- [ ] Ship it `pm:依頼中` → `cc:完成`", "done"),
        ("- [X] Ship it `cc:TODO`", "done"),
        ("- [ ] Ship it `pm:確認済`", "done"),
        ("- [ ] Ship it `cc:blocked`", "blocked"),
        ("- [ ] Ship it `cc:blocked` waiting for keys", "blocked"),
        ("| Step | Description | Status |\n|-|-|-|\n| 2-fix | Ship it | cc:TODO |", "todo"),
        ("- [ ] Ship it `blocked`", "blocked"),
        ("- [x] Ship it `cc:withdrawn`", "withdrawn"),
        ("- [ ] Ship it `cc:later`", "unknown"),
        ("- [ ] Ship it `human:TODO`", "unknown"),
        ("- [-] Ship it", "unknown"),
    ],
)
def test_spellings(read, line, state):
    plan = read(line)
    assert [(task.title, task.state) for task in plan.tasks] == [("Ship it", state)]
    assert bool(plan.warnings) == (state == "unknown")


@pytest.mark.parametrize(
    "title",
    [
        "Explain the `cc:done` marker",
        "Give buttons cursor:pointer",
        "Add model: User",
        "Update dependencies: react, vite",
        "Check `role:admin` claims",
        "Remove what depends on lodash",
        "2FA for admins",
        "404 page",
        "E2E tests for the cart",
        "--force should ask first",
    ],
)
def test_titles_that_only_look_like_syntax(read, title):
    first, _ = read(f"- [ ] {title}\n\n# Other\n- [ ] Second\n").tasks
    assert (first.title, first.state, first.unresolved, first.role, first.model) == (title, "todo", (), None, None)


def test_aliases(read):
    plan = read("- [ ] One READY\n- [ ] Two `cc:later`\n- [ ] ALREADY\n", READY="wip", later="blocked")
    assert [(t.title, t.state) for t in plan.tasks] == [("One", "wip"), ("Two", "blocked"), ("ALREADY", "todo")]


def test_what_is_not_a_task(read):
    plan = read("""
        ---
        tags:
          - [ ] front matter cc:TODO
        ---
        ## Current phase: Phase 1 `cc:WIP`
        ## Legend
        - `cc:TODO` nobody has begun
        - `cc:done` it works

        | Marker | Meaning |
        |---|---|
        | `cc:WIP` | somebody is on it |

        | Phase | Status | Progress |
        |---|---|---|
        | Basics | `cc:TODO` | 0/1 |

        | Item | Status |
        |---|---|
        | CI | pending |

        ## Work
        Tasks start as `cc:TODO`
        - Set `cc:WIP` when you begin
        - `cc:WIP` は作業中の印です
        - `cc:TODO` / `cc:WIP` / `cc:done`
        ```
        - [ ] fenced `cc:TODO`
        ```
        <!--
        - [ ] commented `cc:TODO`
        -->
        Later <!-- not yet:
        - [ ] commented from mid-line `cc:TODO`
        -->
        <details>
        - [ ] Real `cc:TODO`
        </details>
    """)
    assert (titles(plan), plan.warnings) == (["Real"], [])


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("```\ncode\n\n- [ ] Lost\n", ":4: this checkbox is in the code fence that line 1 never closes"),
        ("<!-- note\n\n- [ ] Lost\n", ":3: this checkbox is in the comment that line 1 never closes"),
        ("# Plan\n\n    - [ ] Lost\n", ":3: this checkbox is indented as code"),
        ("| 1.1 | Lost | cc:TODO |\n", ":1: this marked line is in no list"),
        ("**T1: Lost** `cc:TODO`\n", ":1: this marked line is in no list"),
        ("# Plan\n> - [ ] Lost\n", ":2: this checkbox is in a quotation"),
        ("- [x] Old `cc:done`\n## Backlog\n- [ ] Lost\n- [ ] Too\n", ":3: these 2 checkboxes have no marker"),
    ],
)
def test_checkboxes_passed_over_are_reported(read, text, warning):
    plan = read(text)
    assert not any(task.open for task in plan.tasks) and warning in plan.warnings[0]


def test_containers_criteria_and_bodies(read):
    plan = read("""
        # Shop
        ## Basics `cc:done`
        - [ ] Orders `cc:TODO` role:backend
          - [ ] List them `cc:TODO`
            - [ ] newest first
        - [ ] Added in haste
        ## 2. Search `cc:TODO`
        Use the index.
        ### Criteria
        - [ ] finds typos
        ---
    """)
    assert [(task.title, task.line, task.headings, task.body, task.role) for task in plan.select([])] == [
        ("List them", 4, ("Shop", "Basics", "Orders"), "- [ ] newest first", "backend"),
        ("Added in haste", 6, ("Shop", "Basics"), "", None),
        ("Search", 7, ("Shop",), "Use the index.\n### Criteria\n- [ ] finds typos", None),
    ]


def test_struck_out_tasks_and_withdrawn_sections_do_not_run(read):
    plan = read("- [ ] ~~One~~ `cc:TODO`\n## Old `cc:withdrawn`\n- [ ] Two `cc:TODO`\n")
    assert [task.state for task in plan.tasks] == ["withdrawn", "withdrawn"]


def test_an_overview_table_does_not_double_the_tasks(read):
    table = "| ID | Task | Status |\n|-|-|-|\n| T1 | {} | {} |\n\n"
    plan = read(table.format("Search", "cc:TODO") + table.format("Find", "Done") + "## T1: Search `cc:TODO`\n")
    assert [(task.id, task.line) for task in plan.tasks] == [("T1", 9)]


def test_plain_checklist(read):
    plan = read("""
        - [ ] Login
          - [ ] rejects a wrong password
        - [ ] 2. Profile
          - [ ] 2.1 Avatar
          - [x] 2.2 Name
        - [A link](docs/a.md)
    """)
    assert titles(plan) == ["Login", "Avatar", "Name"]


@pytest.mark.parametrize(
    "header",
    [
        "Task | Description | DoD | Depends | Status",
        "ID | タスク | DoD | 依存 | 状態",
        "编号 | 任务 | DoD | 依赖 | 状态",
        "번호 | 내용 | DoD | 의존 | 상태",
    ],
)
def test_tables(read, header):
    plan = read(f"""
        | {header} |
        |---|---|---|---|---|
        | 1.1 | Parse `a|b` | | - | ✅ `cc:完了` [abc] |
        | 1.2 | Explain `cc:done` owns:src/**/x_*.py | a \\| b | 1.1 | cc:TODO (not cc:WIP) |

        | 1.3 | Dropped | | | withdrawn (was cc:TODO) |
        | 1.4 | Some day | | | future |
    """)
    assert [(task.id, task.title, task.state) for task in plan.tasks] == [
        ("1.1", "Parse `a|b`", "done"),
        ("1.2", "Explain `cc:done`", "todo"),
        ("1.3", "Dropped", "withdrawn"),
        ("1.4", "Some day", "unknown"),
    ]
    task, body = plan.by_id["1.2"], f"DoD: a | b\n{header.split()[-1]}: (not cc:WIP)"
    assert (task.body, task.depends, task.owns) == (body, ("1.1",), ("src/**/x_*.py",))
    assert len(plan.warnings) == 1 and plan.warnings[0].startswith("Plans.md:7: 1.4 has the unknown state `future`")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("T001 [P] Go", "T001"),
        ("6.7.1 Go", "6.7.1"),
        ("**OPT-01**: Go", "OPT-01"),
        ("**T2: Go**", "T2"),
        ("[BR.A] Go", "BR.A"),
        ("Issue #108: Go", "108"),
        ("Task 12 - Go", "12"),
        ("3-1. Go", "3-1"),
        ("`cc:TODO` T0-003 Go", "T0-003"),
        ("T1 `cc:TODO` Go", "T1"),
    ],
)
def test_ids(read, text, name):
    assert [(task.id, task.title) for task in read(f"- [ ] {text}").tasks] == [(name, "Go")]


def test_tags(read):
    (task,) = read(
        "- [ ] T2: Orders (role:backend) `cc:TODO` model: gpt-5.1 effort:high "
        "owns:src/**/x_*.py,`my docs/**` `allow:tests/*.{js,ts}`"
    ).tasks
    assert (task.title, task.body, task.role, task.model, task.effort) == ("Orders", "", "backend", "gpt-5.1", "high")
    assert (task.owns, task.allow) == (("src/**/x_*.py", "my docs/**"), ("tests/*.js", "tests/*.ts"))


def test_identity_outlives_moves_ticks_and_edits_of_the_body(read):
    before = read("## A\n- [ ] T1: One `cc:TODO`\n- [ ] Add the login page `cc:TODO`\n- [ ] 検索 `cc:TODO`\n").tasks
    after = read(
        "## B\n- [x] 検索 `cc:完了` (2026-01-05)\n- [ ] Add the login page `cc:WIP` role:ui\n  more\n"
        "- [ ] T1: One `cc:blocked`\n"
    ).tasks
    assert [(task.id, task.key) for task in before] == [(task.id, task.key) for task in reversed(after)]
    assert before[1].id == "add-login-page"
    assert read("- [ ] T1: Another").tasks[0].key != before[0].key


def test_repeated_ids_and_titles_are_told_apart_whatever_their_order(read):
    one, two = "## A\n- [ ] T1: Test\n- [ ] Docs\n", "## B\n- [ ] T1: Test\n- [ ] Docs\n"
    names = [{(task.id, task.key, task.headings) for task in read(text).tasks} for text in (one + two, two + one)]
    assert names[0] == names[1]
    assert len({name for name, _, _ in names[0]}) == len({key for _, key, _ in names[0]}) == 4


def test_task_from_text():
    task = Task.from_text("Fix the login\nKeep the API.\n")
    assert (task.title, task.body, task.open) == ("Fix the login", "Keep the API.", True)
    assert task == Task.from_text("Fix the login\nKeep the API.")
    assert task.id != Task.from_text("Fix the login\nBreak the API.").id
    with pytest.raises(SetupError, match="empty"):
        Task.from_text(" \n")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("- [ ] a".encode("utf-16"), "UTF-8"),
        ("".join(f"{'  ' * depth}- [ ] a\n" for depth in range(200)).encode(), "40 levels"),
        (b"- [ ] " + b"a" * 30_000, "Line 1 .* 20,000"),
    ],
    ids=["utf-16", "deep", "long"],
)
def test_refusals(read, data, message):
    with pytest.raises(SetupError, match=message):
        read(data)


def test_missing_plan_names_init(tmp_path):
    with pytest.raises(SetupError, match="codex-worker init"):
        PlanFile(tmp_path / "Plans.md").read()


PIECES = [
    *("\n", "\n", "\r", "\n- [ ] ", "\n  - ", "\n## ", "\n| Task | Status |\n|-|-|\n", "\n> ", "\n```", "\n---\n"),
    *("|", " ", "`", "**", "(", ")", "\\", "<!--", "-->", "\u2028", "²", "[x]", "[P]", "-", "*", ",", ":"),
    *("cc:TODO", "cc:done", "T1", "T2", "1.1", "Phase 1", "all", " depends:", " owns:", "Status", "word", "依存:"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_any_text_reads_as_distinct_tasks_that_can_be_ticked(write, pieces):
    file = write("".join(pieces).encode())
    tasks = file.read().tasks
    keys = {task.key for task in tasks}
    assert len({task.id for task in tasks}) == len(keys) == len(tasks)
    assert {name for task in tasks for name in task.depends} <= {task.id for task in tasks}
    assert file.mark(dict.fromkeys(keys, "done")) == keys
    assert not PlanFile(file.path).read().select([])


def test_tags_on_lines_of_their_own_count_and_prose_does_not(read):
    tagged, plain = read("""
        - [ ] T1: Build it owns:a.py
          - role:backend `effort:high`
          - Owns: src/**
        - [ ] T2: Describe it
          - Role: admin
          - model:User needs a name
    """).tasks
    assert (tagged.role, tagged.effort, tagged.owns) == ("backend", "high", ("a.py", "src/**"))
    assert (plain.role, plain.model) == (None, None)


def test_a_title_in_quotes_is_a_dependency(read):
    first, second = read('- [ ] Add search\n- [ ] Add filters depends:"Add search"\n').tasks
    assert (second.title, second.depends) == ("Add filters", (first.id,))
