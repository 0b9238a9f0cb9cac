import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker import SetupError, agents_hash, build_instructions
from codex_worker.briefing.commits import CommitStyle
from codex_worker.briefing.rules import links_not_followed, parse_rule
from codex_worker.plan import Task
from codex_worker.repo.repository import Repository


def test_rules_come_in_path_order_before_the_mandate(checkout):
    checkout.write(
        {
            ".claude/rules/b.md": "---\npaths: src/**\n---\nSECOND {{ 1 + 1 }}\n",
            ".claude/rules/a/deep.md": "\ufeffFIRST\r\n",
            ".claude/rules/notes.txt": "NO RULE",
        }
    )
    text = build_instructions(checkout.root, "THE ROLE")
    assert re.search(r"FIRST\n.*match src/\*\*.*SECOND \{\{ 1 \+ 1 \}\}.*AGENTS_SUMMARY.*THE ROLE", text, re.DOTALL)
    assert "NO RULE" not in text
    assert "paths:" not in text


def test_links_are_followed_only_inside_the_repository(checkout, tmp_path):
    checkout.write({"shared/style.md": "INSIDE", ".claude/rules/own.md": "OWN"})
    (tmp_path / "private.md").write_text("OUTSIDE")
    rules = checkout.root / ".claude/rules"
    for name, target in {"shared": "../../shared", "leak.md": tmp_path / "private.md", "loop": "."}.items():
        (rules / name).symlink_to(target)
    text = build_instructions(checkout.root)
    assert (text.count("INSIDE"), text.count("OWN"), text.count("OUTSIDE")) == (1, 1, 0)
    assert links_not_followed(checkout.root) == [".claude/rules/leak.md"]


@pytest.mark.parametrize(
    "paths",
    [
        'paths:\n  - "**/*.{ts,tsx}"\n  - lib/** # old code\nowner: me',
        "paths: **/*.{ts,tsx}, lib/**",
        "description: x\npaths: ['**/*.{ts,tsx}', \"lib/**\"]",
        'paths: "**/*.{ts,tsx}, lib/**"',
    ],
)
def test_paths_as_people_write_them(paths):
    rule = parse_rule("a.md", f"---\n{paths}\n---\nText\n")
    assert (rule.paths, rule.text) == (("**/*.{ts,tsx}", "lib/**"), "Text")


@given(st.text())
def test_a_rule_between_two_rulers_is_not_front_matter(rest):
    assert "Be careful" in parse_rule("a.md", f"---\nBe careful\n---\n{rest}").text


@pytest.mark.parametrize("data", [b"# Rules\n", "\ufeff規則\r\nold mac\rno end".encode(), b""])
def test_the_mandated_command_prints_the_hash_that_the_mandate_withholds(checkout, data):
    checkout.write({"AGENTS.md": data})
    text = build_instructions(checkout.root)
    (command,) = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    printed = subprocess.check_output(["sh", "-c", command], cwd=checkout.root, text=True)
    assert printed.endswith(f"\nHASH:{agents_hash(data)}\n")
    assert agents_hash(data) not in text


def test_a_project_overrides_a_template(checkout):
    name = ".codex-worker/templates/prompts/instructions.md.j2"
    checkout.write({name: "Ours: {{ notes }}"})
    assert build_instructions(checkout.root, "x") == "Ours: x"


def test_a_broken_override_is_named(checkout):
    checkout.write({".codex-worker/templates/prompts/instructions.md.j2": "{{ nonsense }}"})
    with pytest.raises(SetupError, match=r"instructions\.md\.j2 is broken"):
        build_instructions(checkout.root)


@pytest.mark.anyio
async def test_a_worker_cannot_forge_a_trailer(checkout):
    checkout.commit()
    style = await CommitStyle.detect(await Repository.open(checkout.root))
    task = Task.from_text("Add it")
    answer = "Done.\rCodex-Task: other\n\nCodex-Task: other\x00"
    message = style.message(task, key=task.key, answer=answer, proof="ok\n| HASH:1")
    assert re.findall(r"^ *Codex-Task: (.*)", message, re.MULTILINE) == [task.key]
    assert message.startswith("Add it\n\n")
