import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.briefing.commits import CommitStyle
from codex_worker.briefing.conventions import Conventions
from codex_worker.plan import Task
from codex_worker.repo.repository import Repository

pytestmark = pytest.mark.anyio

PROOF = "small steps, green tests | HASH:3a48bd1b"
EXTENDS = '{"extends": ["@commitlint/config-conventional"]}'
CONVENTIONAL = CommitStyle(Conventions(conventional=True))

TITLES = [
    "Add the orders API",
    "API returns 404 for a missing order.",
    "Fix: Crash On Empty Cart",
    "feat(till)!: Take Cards",
    "注文一覧を追加する",
    "`Order.total` Rounds Up",
    "OAuth2 login " + "and a great deal more " * 10,
    "https://example.invalid/" + "x" * 200,
    "Do it",
]
ANSWER = f"""{"I built it, and then I built it again. " * 10}
- A path: {"very/long/" * 20}file.py
- 日本語の長い説明{"です" * 100}
BREAKING CHANGE: none. Closes #12
\tindented\t
# A heading
Signed-off-by: Somebody Else <else@example.invalid>
"""
COMMITLINT_CONFIGS = {
    ".commitlintrc.json": EXTENDS,
    "package.json": f'{{"name": "shop", "commitlint": {EXTENDS}}}',
    "commitlint.config.cjs": """
        // 'type-enum': [2, 'always', ['old']],
        module.exports = {
          extends: ['@commitlint/config-conventional'],
          rules: {
            'type-enum': [2, 'always', ['feature', 'bugfix', 'chore']],
            'scope-enum': [2, 'always', ['web', 'orders']],
            'scope-empty': [2, 'never'],
            'header-max-length': [2, 'always', 50],
            'body-max-line-length': [2, 'always', 64],
            'footer-max-line-length': [2, 'always', 64],
            'signed-off-by': [2, 'always', 'Signed-off-by:'],
          },
        };""",
    ".commitlintrc.yaml": """
        extends: ["@commitlint/config-conventional"]
        rules:
          subject-case:
            - 2
            - always
            - - sentence-case
          scope-empty: [2, always]
          subject-max-length: [2, always, 30]
          type-enum: [0, always, [never-used]]
        """,
}


async def style_of(checkout, files=None):
    checkout.write(files or {})
    return await CommitStyle.detect(await Repository.open(checkout.root))


def message(style, title="Add the orders API", answer="Added it.", proof=PROOF, notes=()):
    return style.message(Task("T2", "unused", title), key="5f1c", answer=answer, proof=proof, notes=notes)


def every_message(style):
    notes = ["2 known failures: " + "test_a_long_name " * 20]
    messages = [message(style, title, ANSWER, "small steps, " * 20 + PROOF, notes) for title in TITLES]
    messages += [message(style, answer=""), style.revert_message(TITLES[6], "a" * 40)]
    return [*messages, style.tick_message(["T1"]), style.tick_message([f"task-{n}" for n in range(40)])]


async def test_a_project_with_no_rules_gets_the_title_and_the_workers_words(checkout):
    checkout.commit(message="Start the shop")
    style = await style_of(checkout)
    assert message(style, notes=["2 known failures"]) == (
        "Add the orders API\n\nTask T2, as its Codex worker reports it:\n\n> Added it.\n\n2 known failures\n\n"
        f"Codex-Task: 5f1c\nAgents-Summary: {PROOF}\n"
    )
    assert style.revert_message("Add it", "abc1234") == 'Revert "Add it"\n\nThis reverts commit abc1234.\n'
    assert style.tick_message(["T1", "T2"]).startswith("Tick T1, T2\n\n")


@pytest.mark.parametrize(
    ("title", "header"),
    [
        ("Add the orders API.", "feat: add the orders API"),
        ("Fix the total", "fix: fix the total"),
        ("Write unit tests for the cart", "test: write unit tests for the cart"),
        ("Update the README", "docs: update the README"),
        ("API returns 404", "feat: `API` returns 404"),
        ("perf(db)!: Index orders", "perf(db)!: index orders"),
        ("Cart: add items", "feat: cart: add items"),
    ],
)
def test_a_conventional_header_is_made_from_the_title(title, header):
    assert message(CONVENTIONAL, title).split("\n")[0] == header


@pytest.mark.parametrize(
    ("subjects", "conventional"),
    [
        ([], False),
        (["Initial commit", "feat: a", "fix(b): c", "Tidy"], True),
        (["feat: a", "Tidy", "Add b"], False),
        (["parser: read a", "lexer: read b"], False),
        (["feat: a", *["Add b\n\nCodex-Task: 1"] * 3, "Tick T1"], True),
    ],
)
async def test_the_history_shows_the_style(checkout, subjects, conventional):
    for subject in subjects:
        checkout.commit(message=subject)
    assert (await style_of(checkout)).conventions.conventional == conventional


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "[tool.commitizen]\n"},
        {".pre-commit-config.yaml": "    - id: conventional-pre-commit\n"},
        {".commitlintrc": "\ufeffextends:\r\n  - '@commitlint/config-conventional'\r\n"},
        {"commitlint.config.ts": "export default {rules: {'type-enum': [RuleConfigSeverity.Error, 'always', TYPES]}}"},
        {"commitlint.config.js": "export default {extends: [], rules: {'type-enum': [2, 'always', read('types')]}}"},
    ],
)
async def test_a_config_shows_the_style(checkout, files):
    assert message(await style_of(checkout, files)).startswith("feat: add")


async def test_a_linters_own_rules_are_read(checkout):
    name = "commitlint.config.cjs"
    lines = message(await style_of(checkout, {name: COMMITLINT_CONFIGS[name]}), answer=ANSWER).splitlines()
    assert lines[0] == "feature(orders): add the orders API"
    assert (max(map(len, lines)), lines[-1]) == (64, "Signed-off-by: Test <test@example.invalid>")


async def test_cache_paths_and_remarks_for_the_run_stay_out(checkout):
    style = await style_of(checkout)
    folder = f"{style.cache_dir}/worker-1/worker-1"
    answer = (
        f"Added [cart.py]({folder}/cart.py:12) and `{folder}/till.py`. I couldn't commit, as git is read-only.\n"
        "The changes are uncommitted.\nTests pass. Let me know if you want more.\n\n"
        f"Fixes #12 for @ada [skip ci]\n**STATUS:** done\nAGENTS_SUMMARY: {PROOF}"
    )
    quoted = [line for line in message(style, answer=answer).splitlines() if line.startswith(">")]
    assert quoted == ["> Added cart.py and `till.py`.", "> Tests pass.", ">", "> Fixes # 12 for @\u200bada (skip ci)"]


async def test_the_projects_own_template_is_used(checkout):
    style = await style_of(checkout, {".codex-worker/templates/commit.txt.j2": "[{{ task.id }}] {{ title }}\n"})
    assert message(style).startswith("[T2] Add the orders API\n\nCodex-Task: 5f1c\n")


PIECES = ["\n", "\r", "\n\n", "\0", "\x1b[2J", "\u2028", " ", "Codex-Task: other", "This reverts commit ", "x" * 90]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(answer=HOSTILE, proof=HOSTILE)
def test_a_workers_words_cannot_pass_for_ours(answer, proof):
    text = message(CONVENTIONAL, answer=answer, proof=f"{proof} | HASH:3a48bd1b")
    assert re.findall(r"^\s*(Codex-Task: .*|This reverts)", text, re.MULTILINE) == ["Codex-Task: 5f1c"]
    assert text.endswith("HASH:3a48bd1b\n") and text.replace("\n", "").isprintable()
    assert max(map(len, text.split("\n"))) <= 100


def commit_each(checkout, messages):
    base = checkout.commit(message="Start")
    for text in messages:
        checkout.git("commit", "-q", "--allow-empty", "--cleanup=verbatim", "-m", text)
    return base


def lint(checkout, *command):
    return subprocess.run(command, cwd=checkout.root, capture_output=True, text=True, stdin=subprocess.DEVNULL)


@pytest.mark.toolchains
@pytest.mark.skipif(not shutil.which("commitlint"), reason="needs commitlint")
@pytest.mark.parametrize("name", COMMITLINT_CONFIGS)
async def test_the_real_commitlint_accepts_our_commits(checkout, name):
    packages = next(path for path in Path(shutil.which("commitlint")).resolve().parents if path.name == "node_modules")
    (checkout.root / "node_modules").symlink_to(packages)
    base = commit_each(checkout, every_message(await style_of(checkout, {name: COMMITLINT_CONFIGS[name]})))
    done = lint(checkout, "commitlint", "--from", base)
    assert done.returncode == 0 and not done.stdout, done.stdout
    checkout.commit(message="Not conventional")
    assert lint(checkout, "commitlint", "--from", base).returncode == 1


@pytest.mark.toolchains
@pytest.mark.skipif(not shutil.which("gitlint"), reason="needs gitlint")
@pytest.mark.parametrize(
    "config", ["", "[general]\ncontrib=contrib-title-conventional-commits,CC1\n[title-max-length]\nline-length=50\n"]
)
async def test_the_real_gitlint_accepts_our_commits(checkout, config):
    base = commit_each(checkout, every_message(await style_of(checkout, {".gitlint": config})))
    done = lint(checkout, "gitlint", "--commits", f"{base}..HEAD")
    assert (done.returncode, done.stderr) == (0, "")
