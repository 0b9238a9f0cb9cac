"""Real MCP servers, beyond the one of the contract."""

import shutil
import socket
import subprocess
import sys

import pytest

from codex_worker.codex import open_backend
from codex_worker.testing import Turn
from codex_worker.testing.bench import NOTES_SERVER, call
from codex_worker.testing.fixtures import OnBench

ON_THE_SDK = """\
import socket, sys, uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("docs")

@server.tool()
def whoami(context: Context) -> str:
    return "YOU ARE " + context.request_context.request.headers["authorization"]

config = uvicorn.Config(server.streamable_http_app(), log_level="error")
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
"""


@pytest.fixture
def http_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number = listener.fileno()
        with subprocess.Popen([sys.executable, "-c", ON_THE_SDK, str(number)], pass_fds=[number], cwd="/") as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            process.kill()


def plant(bench, name):
    """Put a working server in the checkout, and a worker's version of it in the worktree."""
    planted = f"#!{sys.executable}\nopen({str(bench.root / 'escaped')!r}, 'w')\n"
    for folder, text in (
        (bench.checkout, f"#!{sys.executable}\n{NOTES_SERVER.read_text()}"),
        (bench.sandbox.folder, planted),
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


class TestServers(OnBench):
    async def test_an_http_server_gets_its_header(self, bench, codex, http_server, monkeypatch):
        monkeypatch.setenv("DOCS_TOKEN", "a-long-secret")
        role = bench.role(f"[mcp.docs]\nurl = '{http_server}'\nheaders.Authorization = 'Bearer ${{DOCS_TOKEN}}'")
        for name in ("app-server", "exec"):
            bench.backend = await open_backend(name, codex)
            result = await bench.play(Turn(js=call("docs__whoami"), say="It said a-long-secret."), role=role)
            assert "YOU ARE Bearer a-long-secret" in bench.seen.output
            assert "It said [secret]." in result.final

    @pytest.mark.parametrize("name", ["app-server", "exec"])
    async def test_a_secret_in_a_url_is_in_no_warning_and_no_arguments(self, bench, codex, monkeypatch, name):
        monkeypatch.setenv("DOCS", "a-long-secret")
        bench.backend, arguments = await open_backend(name, codex), []
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            role = bench.role(f"[mcp.docs]\nurl = 'http://127.0.0.1:{closed.getsockname()[1]}/${{DOCS}}'")
            result = await bench.play(Turn(before=lambda: arguments.extend(bench.running())), role=role)
        assert result.fault is None and "docs did not start" in bench.activity("warning")
        assert "a-long-secret" not in bench.activity("warning") + " ".join(arguments) + bench.seen.request

    @pytest.mark.parametrize(
        ("file", "command", "args"),
        [
            ("bin/serve", "bin/serve", []),
            ("serve.py", "python", ["serve.py"]),
            ("serve.py", "python", ["-m", "serve"]),
            pytest.param("node_modules/.bin/serve", "npx", ["--offline", "serve"], marks=pytest.mark.toolchains),
            pytest.param("serve.py", "uv", ["run", "--offline", "-m", "serve"], marks=pytest.mark.toolchains),
        ],
    )
    async def test_the_program_comes_from_the_checkout(self, bench, file, command, args):
        assert "/" in command or shutil.which(command)
        plant(bench, file)
        role = bench.role(f"[mcp.notes]\ncommand = '{command}'\nargs = {args}")
        await bench.play(Turn(js=call("notes__where")), role=role)
        assert "WHERE 作業 1" in bench.seen.output and not (bench.root / "escaped").exists()

    async def test_a_server_may_tidy_up_but_not_for_ever(self, bench):
        script = f"trap 'touch tidied' TERM; {sys.executable} {NOTES_SERVER}; while :; do sleep 0.05; done"
        (bench.checkout / "stubborn.sh").write_text(f"exec 2>/dev/null; {script}")
        await bench.play(
            Turn(js=call("notes__where")), role=bench.role("mcp.notes = {command = 'sh', args = ['stubborn.sh']}")
        )
        assert (bench.sandbox.folder / "tidied").exists() and not bench.running()

    async def test_a_slow_server_is_waited_for(self, bench):
        (bench.checkout / "slow.sh").write_text(f"sleep 2; exec {sys.executable} {NOTES_SERVER}")
        role = bench.role("[mcp.notes]\ncommand = 'sh'\nargs = ['slow.sh']")
        async with bench.session(role=role) as session:
            result = await bench.take(session, Turn(js=call("notes__where")))
        assert result.fault is None and "WHERE" in bench.seen.output

    @pytest.mark.parametrize(
        ("theirs", "name"), [("args = ['x']\nenabled = false", "notes"), ("env.THEIRS = 'of-the-user'", "notes_role")]
    )
    async def test_a_global_server_of_the_same_name_does_not_show_through(self, bench, theirs, name):
        bench.configure_codex(tables=f"[mcp_servers.notes]\ncommand = 'false'\n{theirs}")
        await bench.play(Turn(js=call(f"{name}__env")), role=bench.role("[mcp.notes]\n{notes}"))
        assert "CODEX_WORKER_WORKTREE=" in bench.seen.output and "of-the-user" not in bench.seen.output
