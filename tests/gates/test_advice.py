import socket
import tempfile
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.gates import GateReport, GateResult, sandbox_advice
from codex_worker.gates.advice import remedies
from codex_worker.gates.excerpt import MAX_BYTES, excerpt


def advice(output, name="test"):
    return sandbox_advice(GateReport(results=[GateResult(name=name, passed=False, output=output)]))


async def mended_by(gated, command):
    """The advised setting, known to turn the gate from red to green."""
    gated.commit()
    report = await gated.check(command)
    setting = sandbox_advice(report).split("`")[3]
    await gated.passes({"run": command, **tomllib.loads(setting)})
    return setting


@pytest.mark.anyio
@pytest.mark.parametrize("write", ["touch '{}'", "echo > '{}'", 'python3 -c \'open("{}", "w")\''])
async def test_a_write_outside_needs_only_that_folder(gated, home, write):
    (home / "my data").mkdir()
    assert await mended_by(gated, write.format(home / "my data/file")) == 'writable = ["~/my data"]'


@pytest.mark.anyio
async def test_a_withheld_variable_needs_only_its_name(gated, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "secret")
    assert await mended_by(gated, "python3 -c 'import os; os.environ[\"DATABASE_URL\"]'") == 'env = ["DATABASE_URL"]'


@pytest.mark.anyio
async def test_a_server_on_the_host_needs_the_network(gated):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        connect = f"python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'"
        assert await mended_by(gated, connect) == "network = true"
        assert f"port {port}" in advice(f"Error: connect ECONNREFUSED 127.0.0.1:{port}")
    assert advice(f"Error: connect ECONNREFUSED 127.0.0.1:{port}") is None, "nothing listens outside the sandbox either"


@pytest.mark.anyio
async def test_a_unix_socket_needs_the_network(gated):
    with tempfile.TemporaryDirectory() as folder, socket.create_server(f"{folder}/s", family=socket.AF_UNIX):
        connect = f"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{folder}/s\")'"
        assert await mended_by(gated, connect) == "network = true"


@pytest.mark.anyio
async def test_writing_to_git_needs_no_sandbox(gated):
    assert await mended_by(gated, "git update-index --force-write-index") == "sandbox = false"


def test_a_blocked_domain_is_named():
    refusal = "ProxyError: HTTPSConnectionPool(host='api.example.com', port=443): Tunnel connection failed: 403"
    assert 'network = ["api.example.com"]' in advice(f"see https://docs.example.org\n{refusal}")
    assert 'network = ["api.example.com"]' in advice("curl: (6) Could not resolve host: api.example.com")
    assert "network = true" in advice("curl: (56) CONNECT tunnel failed, response 403")


@pytest.mark.parametrize(
    "output", ["assert 403 == 200", "KeyError: 'UNKNOWN'", "KeyError: 'PATH'", "Permission denied"]
)
def test_an_ordinary_failure_gets_no_advice(output):
    assert advice(output) is None


WORDS = [
    "Read-only file system: ",
    "'/a/b'",
    "/" + "x" * 300,
    "EROFS",
    "FAILED a",
    "E   x",
    "\x1b[31m",
    "é",
    "\n",
    "\r",
]


@given(st.lists(st.tuples(st.sampled_from(WORDS) | st.text(max_size=20), st.integers(1, 300)), max_size=12))
def test_any_output_gives_a_short_printable_excerpt_and_no_crash(pieces):
    short = excerpt("".join(text * count for text, count in pieces))
    assert len(short.encode()) <= MAX_BYTES and "\x1b" not in short
    assert len(remedies(GateReport(results=[GateResult(name="test", passed=False, output=short)]))) <= 1


@pytest.mark.parametrize(
    "failure",
    [
        "____ test_total ____\n\n    def test_total():\n>       assert total() == 3\nE       assert 2 == 3",
        "  ● cart › totals\n\n    Expected: 3\n    Received: 2",
        "--- FAIL: TestTotal (0.00s)\n    cart_test.go:9: got 2",
        "error[E0308]: mismatched types\n --> src/lib.rs:2:5",
    ],
)
def test_an_excerpt_keeps_a_failure_from_the_middle_and_the_summary(failure):
    noise = "".join(f"test_error_handling_{number} ok\n" for number in range(5000))
    short = excerpt(f"{noise}{failure}\n{noise}1 of 10001 did not pass\n")
    assert failure in short and short.endswith("1 of 10001 did not pass") and "[…]" in short


@pytest.mark.anyio
async def test_a_hidden_file_needs_only_to_be_readable(gated, home):
    (home / ".pgpass").write_text("")
    assert await mended_by(gated, f"cat '{home}/.pgpass'") == 'readable = ["~/.pgpass"]'
