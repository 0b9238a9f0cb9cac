import subprocess
import sys

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.errors import SetupError
from codex_worker.screen import globs_overlap
from codex_worker.screen.globs import matcher


def test_protected_paths_are_findings_and_their_neighbours_are_not(change):
    protected = {
        "AGENTS.md": "instructions",
        "claude.md": "instructions",
        "web/AGENTS.override.md": "instructions",
        ".claude/rules/style.md": "agent-settings",
        ".codex/config.toml": "agent-settings",
        ".mcp.json": "agent-settings",
        "codex-worker.toml": "own-settings",
        ".codex-worker/templates/task.md": "own-settings",
        ".worktreeinclude": "own-settings",
        ".github/workflows/ci.yml": "ci",
        ".gitlab-ci.yml": "ci",
        ".husky/pre-commit": "hooks",
        "docs/計画.md": "plan",
        "infra/main.tf": "listed",
    }
    ordinary = ["docs/agents.md", "Plans.md", ".github/ISSUE_TEMPLATE/bug.md", "src/claude.py"]
    config = {"plan": "./docs/計画.md", "screen": {"protected": ["infra/"]}}
    made = change({}, dict.fromkeys([*protected, *ordinary], "x\n"), config)
    assert {finding.path: finding.rule for finding in made.seen.findings} == protected
    assert set(made.seen.paths) == {*protected, *ordinary}


def test_a_finding_gives_the_first_changed_line_and_a_deletion_counts(change):
    made = change({"AGENTS.md": "a\nb\n", "Plans.md": "p\n"}, {"AGENTS.md": "a\nB\n", "Plans.md": None})
    assert made.places == [("instructions", "AGENTS.md", 2), ("plan", "Plans.md", None)]


def test_paths_outside_owns_are_findings_unless_allowed(change):
    files = dict.fromkeys(["src/orders/a.py", "src/cart.py", "README.md", "app/[id]/page.tsx"], "")
    made = change({}, files, owns=["./src/orders/**", "app/[id]/**"], allow=["README.md"])
    assert made.places == [("owns", "src/cart.py", 1)]


def test_nothing_in_the_change_can_waive(change):
    config = '[screen]\nsource = ["tests/"]\n'
    made = change(
        {"tests/test_a.py": "assert 1 == 2\n"},
        {"tests/test_a.py": "# allow:tests/**\n", "codex-worker.toml": config, "Plans.md": "- [ ] T1 allow:**\n"},
    )
    assert sorted(made.rules) == ["own-settings", "plan"]
    assert made.seen.replay_paths == ("tests/test_a.py",)


def test_links_that_leave_the_tree_are_findings(change, checkout):
    made = change({"src/a.txt": "a"}, {})
    leaving = {"absolute": "/etc", "src/up": "../..", "hooks": ".git/hooks", "chain": "src/root/..", "x.png": "../x"}
    for name, target in {**leaving, "src/root": "..", "inside": "./src/a.txt"}.items():
        (checkout.root / name).symlink_to(target)
    seen = anyio.run(made.screen.inspect, made.base, checkout.commit())
    assert {finding.path for finding in seen.findings} == set(leaving)


def test_the_file_that_agents_md_links_to_is_protected(change, checkout):
    (checkout.root / "AGENTS.md").symlink_to("docs/rules.md")
    assert change({"docs/rules.md": "a"}, {"docs/rules.md": "b"}).rules == ["link-target"]


def test_nested_repositories_and_new_submodules_are_findings(change, checkout):
    made = change({}, {"vendor/lib/a.txt": "a"}, nested=["vendor/lib/"])
    assert made.places == [("nested-repository", "vendor/lib", None)]
    checkout.git("update-index", "--add", "--cacheinfo", f"160000,{made.base},sub")
    checkout.git("commit", "-m", "add a submodule")
    assert [finding.path for finding in anyio.run(made.screen.inspect, made.head, "HEAD").findings] == ["sub"]


def test_a_flood_of_findings_is_cut_short_and_counted(change):
    findings = change({}, {f"f{n}.txt": "" for n in range(50)}, owns=["src/"]).seen.findings
    assert len(findings) == 20 and findings[-1].message.endswith("There are 30 more like it.")


def test_conflict_markers_are_told_from_underlines_and_old_examples(change):
    conflict = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> theirs\n"
    after = {"a.py": conflict, "crlf.txt": conflict.replace("\n", "\r\n"), "half.txt": "a\n>>>>>>> theirs\n"}
    made = change({"guide.md": conflict}, {**after, "guide.md": f"{conflict}more\n", "b.rst": "Heading\n=======\n"})
    assert made.seen.conflicted == tuple(after) and not made.seen.findings


def test_a_plain_file_loads_no_parser(checkout):
    base, head = checkout.commit(), checkout.commit({"a.txt": "made\n"})
    program = f"""
import sys, anyio
from codex_worker.config import Config
from codex_worker.repo.repository import Repository
from codex_worker.screen import Screen
seen = anyio.run(Screen(Repository.locate("."), Config()).inspect, "{base}", "{head}")
print(seen.paths, {{"yaml", "ast_grep_py", "pathspec"}} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=checkout.root, capture_output=True, text=True)
    assert done.stdout == "('a.txt',) set()\n", done.stderr


def test_a_malformed_glob_in_the_config_is_a_setup_error():
    with pytest.raises(SetupError, match="gitignore"):
        matcher(["src\\"])


@pytest.mark.parametrize(
    ("a", "b", "overlap"),
    [
        ("src/orders/**", "src/cart/**", False),
        ("src/orders/**", "src", True),
        ("src/*.py", "src/*.ts", False),
        ("src/a*.py", "src/*b.py", True),
        ("a.txt", "b.txt", False),
        ("*.md", "docs/", True),
        ("README.md", "src/*.py", False),
        ("README.md", "docs/**", True),
        ("src/a.py", "./src/a.py", True),
    ],
)
def test_globs_overlap(a, b, overlap):
    assert globs_overlap([a], [b]) is globs_overlap([b], [a]) is overlap


_globs = st.lists(st.sampled_from(["a", "b.py", "*", "**", "*.py", "?", "[ab]"]), min_size=1, max_size=3).map("/".join)
_paths = ["a", "b.py", "a/a", "a/b.py", "b/a/b.py", "a/a/a", "a/b/b.py", "a/a/a/b.py"]


@given(_globs, _globs)
def test_globs_that_name_one_file_overlap(a, b):
    if any(matcher([a])(path) and matcher([b])(path) for path in _paths):
        assert globs_overlap([a], [b])


def test_a_malformed_glob_on_a_task_holds_its_change_and_stops_no_run(change):
    made = change({}, {"src/a.py": "", "docs/a.md": ""}, owns=["src\\", "docs/"], allow=["!"])
    assert made.places == [("owns", "src/a.py", 1)]
