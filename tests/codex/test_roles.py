import json
import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.codex import Roles
from codex_worker.codex.servers import expand
from codex_worker.config import Config
from codex_worker.errors import SetupError

SKILL = "\ufeff---\r\nname: research\r\ndescription: Use when: facts are needed\r\n---\r\nLook it up.\r\n"


def load(checkout, toml):
    return Roles.load(checkout.root, Config.model_validate(tomllib.loads(toml)))


def shared(checkout, entry, more=""):
    checkout.write({".mcp.json": "\ufeff" + json.dumps({"mcpServers": {"notes": entry, "unused": 7}})})
    return load(checkout, f"[roles.r.mcp.notes]\n{more}").get("r")


def test_a_task_picks_a_role_and_may_override_its_model(checkout):
    roles = load(
        checkout, "[roles.default]\neffort = 'low'\n[roles.r]\nmodel = 'a'\neffort = 'b'\nsandbox = 'read-only'"
    )
    chosen = roles.get("r", model="c")

    assert (chosen.settings.model, chosen.settings.effort, chosen.read_only) == ("c", "b", True)
    assert roles.get("r").settings.model == "a" and roles.get(None).settings.effort == "low"
    assert load(checkout, "").get(None).notes == ""
    with pytest.raises(SetupError, match=r"no role `x`.*default, r"):
        roles.get("x")


def test_a_shared_server_is_expanded_and_its_secrets_stay_out_of_the_notes(checkout, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", "very-secret")
    entry = {"command": "notes", "args": ["--key=${NOTES_TOKEN}", "${NO:-x}"], "env": {"A": "1", "B": "1"}, "new": 1}
    role = shared(checkout, entry, "env = {B = '2'}\nenabled_tools = ['find']\nwhen = 'For {{ facts }}.'")

    server = role.servers[0].settings
    assert (server.args, server.env) == (["--key=very-secret", "x"], {"A": "1", "B": "2"})
    assert "notes: For {{ facts }}." in role.notes and "Its tools: find." in role.notes
    assert "very-secret" not in role.notes + repr(role) + role.redact("it said very-secret")


@pytest.mark.parametrize(
    ("text", "expanded"),
    [("${A}/${A}", "a/a"), ("${NO}", "${NO}"), ("${NO:-d}", "d"), ("${EMPTY:-d}", ""), ("$A", "$A"), ("${B}", "${A}")],
)
def test_variables_expand_as_in_claude_code(text, expanded):
    assert expand(text, {"A": "a", "B": "${A}", "EMPTY": ""}) == expanded


@given(st.text().filter(lambda text: "$" not in text), st.text())
def test_a_value_is_put_in_as_it_is(around, value):
    assert expand(around + "${A}" + around, {"A": value}) == around + value + around


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({}, "is not defined in .mcp.json"),
        ({"type": "sse", "url": "http://127.0.0.1/sse"}, "only stdio and HTTP"),
        ({"command": "a", "args": "b"}, "wrong `args`"),
        ({"command": "a", "url": "b"}, "both"),
        ({"command": "a", "env": {"A B": "1"}}, "not a variable's name"),
        ({"command": "codex", "args": ["mcp-server"]}, "may not start workers"),
        ({"command": "npx", "args": ["-y", "@openai/codex@latest", "mcp-server"]}, "may not start workers"),
        ({"command": "sh", "args": ["-c", "cd /x && codex-worker run"]}, "may not start workers"),
        ({"command": "npm", "args": ["run", "mcp"]}, "outside the sandbox"),
        ({"command": "bash", "args": ["-lc", "node server.js"]}, "outside the sandbox"),
        ({"command": "node", "args": ["--import", "tsx", "server.ts"]}, "outside the sandbox"),
        ({"command": "env", "args": ["A=1", "npm", "start"]}, "outside the sandbox"),
    ],
)
def test_a_bad_server_is_named(checkout, entry, words):
    with pytest.raises(SetupError, match=f"server `notes` of the role `r` .*{words}"):
        shared(checkout, entry)


@pytest.mark.parametrize(("text", "words"), [("{", "not valid JSON"), ("[]", "not defined"), (None, "not defined")])
def test_a_bad_or_missing_mcp_json_is_named(checkout, text, words):
    checkout.write({".mcp.json": text} if text else {})
    with pytest.raises(SetupError, match=words):
        load(checkout, "roles.r.mcp = ['notes']")


@pytest.mark.parametrize(
    ("written", "started"),
    [
        ("./bin/serve --root .", "@/bin/serve --root ."),
        ("node dist/not-built-yet.js data.db", "node @/dist/not-built-yet.js data.db"),
        ("node .", "node @"),
        ("node --no-warnings tools", "node --no-warnings @/tools"),
        ("node -r ./hook --env-file=.env s.mjs", "node -r @/hook --env-file=@/.env @/s.mjs"),
        ("python3 -u serve", "python3 -u @/serve"),
        ("python -X utf8 serve.py", "python -X utf8 @/serve.py"),
        ("python -m notes.sh data.db", "python -P -m notes.sh data.db"),
        ("npx -y @scope/files@1 . tools", "npx -y @scope/files@1 . tools"),
        ("npx -y ./tools", "npx -y @/tools"),
        ("npx tsx server.ts --config=c.json", "npx tsx @/server.ts --config=@/c.json"),
        ("uv --directory tools run server.py", "uv --directory @/tools run server.py"),
        ("uv run notes --db data.db", "uv run @/.venv/bin/notes --db data.db"),
        ("uvx --from . notes --db data.db", "uvx --from @ notes --db data.db"),
        ("cargo run --manifest-path Cargo.toml", "cargo run --manifest-path @/Cargo.toml"),
        ("docker run -i image server.py", "docker run -i image server.py"),
        ("serve --out ${CODEX_WORKER_WORKTREE}/a --port ${CODEX_WORKER_PORT:-1}", None),
    ],
)
def test_code_comes_from_the_checkout_and_data_from_the_worktree(checkout, written, started):
    checkout.write({"data.db": "", "c.json": "", "tools/server.py": "", ".venv/bin/notes": ""})
    command, *args = written.split()
    server = shared(checkout, {"command": command, "args": args}).servers[0].settings
    words = " ".join([server.command, *server.args]).replace(str(checkout.root), "@")
    words = re.sub(r".* npx --script-shell=\S+", "npx", words)
    assert words == (started or written.replace(":-1", ""))


def test_a_server_may_be_started_in_the_checkout_by_choice(checkout):
    role = shared(checkout, {"command": "sh", "args": ["-ec", 'cd "${CLAUDE_PROJECT_DIR}" && npm run mcp']})
    assert role.servers[0].settings.args == ["-ec", f'cd "{checkout.root}" && npm run mcp']


def with_skill(checkout, need, server):
    needs = f"dependencies:\n  tools:\n    - type: mcp\n      value: {need}\n    - {{type: cli, value: gh}}\n"
    checkout.write({".claude/skills/research/SKILL.md": SKILL, ".claude/skills/research/agents/openai.yaml": needs})
    return load(checkout, f"[roles.r]\nskills = ['research']\n[roles.r.mcp.notes]\ncommand = 'n'\n{server}").get("r")


@pytest.mark.parametrize(
    ("need", "server"), [("notes", "disabled_tools = ['a']"), ("notes.a", "enabled_tools = ['a']")]
)
def test_a_skill_whose_tools_are_granted_is_in_the_notes(checkout, need, server):
    path = checkout.root / ".claude/skills/research/SKILL.md"
    assert f"- research ({path}): Use when: facts are needed" in with_skill(checkout, need, server).notes


@pytest.mark.parametrize(
    ("need", "server", "words"),
    [
        ("docs", "", r"Add \[roles.r.mcp.docs\]"),
        ("mcp__notes__find", "disabled_tools = ['find']", "`find`. Take it out of `disabled_tools`"),
        ("notes/find", "enabled_tools = ['list']", "`find`. Add it to `enabled_tools`"),
        ("notes", "enabled_tools = []", "a tool of `notes`"),
        ("[", "", "invalid YAML"),
        ("{a: b}", "", "wrong `dependencies.tools`"),
    ],
)
def test_a_skill_that_lacks_a_tool_says_what_to_add(checkout, need, server, words):
    with pytest.raises(SetupError, match=f"skill `research` of the role `r` .*{words}"):
        with_skill(checkout, need, server)


def test_skills_are_found_at_home_and_by_path(checkout, home):
    (home / ".agents/skills/mine").mkdir(parents=True)
    (home / ".agents/skills/mine/SKILL.md").write_text("No front matter.")
    checkout.write({"docs/style/SKILL.md": SKILL})
    notes = load(checkout, "roles.r.skills = ['mine', 'docs/style', '~/.agents/skills/mine/SKILL.md']").get("r").notes
    assert notes.count("- mine (") == 2 and "- style (" in notes
    with pytest.raises(SetupError, match=r"`other` .* was not found"):
        load(checkout, "roles.r.skills = ['other']")
