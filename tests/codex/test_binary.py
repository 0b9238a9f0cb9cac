import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.codex import Codex, check_settings, open_backend
from codex_worker.errors import SetupError
from codex_worker.testing import ScriptedModel
from codex_worker.toml import toml

pytestmark = pytest.mark.anyio


@pytest.fixture
def config(home):
    with ScriptedModel() as model:
        model.install(home)
        yield home / ".codex/config.toml"


async def test_the_codex_on_path_comes_before_the_bundled_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    bundled = Codex.find()
    (tmp_path / "codex").symlink_to(bundled.path)

    assert "codex_cli_bin" in bundled.path.parts and Codex.find().path == tmp_path / "codex"
    assert (Codex.find().typed, bundled.typed) == ("codex", str(bundled.path))


async def test_another_program_of_that_name_is_refused(wrapped):
    with pytest.raises(SetupError, match="does not answer as Codex does: a book index"):
        await wrapped("echo a book index").version()


async def test_login_is_needed_only_where_the_provider_asks_for_it(codex, config, monkeypatch):
    await check_settings(codex, [])

    config.write_text(before := config.read_text() + "requires_openai_auth = true\n")
    with pytest.raises(SetupError, match=r"logged out.*login"):
        await check_settings(codex, [])

    config.with_name("auth.json").write_text('{"OPENAI_API_KEY": "not-a-key"}')
    await check_settings(codex, [])

    config.with_name("auth.json").unlink()
    monkeypatch.setenv("CODEX_API_KEY", "not-a-key")
    await check_settings(codex, [])
    assert config.read_text() == before


async def test_a_broken_codex_config_is_named_before_the_run(codex, config):
    config.write_text(config.read_text() + "oops = [")
    with pytest.raises(SetupError, match=r"config\.toml"):
        await check_settings(codex, [])


async def test_the_mcp_backend_says_that_the_server_was_removed(codex):
    with pytest.raises(SetupError, match=r"removed in Codex 0\.154.*app-server"):
        await open_backend("mcp", codex)


async def test_codex_takes_no_program_from_its_folder_and_nothing_from_a_parent(codex, monkeypatch):
    monkeypatch.setenv("PATH", "node_modules/.bin::/usr/bin:.")
    monkeypatch.setenv("CODEX_THREAD_ID", "parent")
    monkeypatch.setenv("GIT_INDEX_FILE", "elsewhere")
    env = codex.environment()
    assert env["PATH"] == "/usr/bin" and not {"CODEX_THREAD_ID", "GIT_INDEX_FILE"} & env.keys()


@given(
    st.recursive(
        st.text() | st.booleans() | st.integers(-(2**63), 2**63 - 1),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    )
)
def test_any_setting_reads_back_from_its_toml(value):
    assert tomllib.loads(f"key = {toml(value)}") == {"key": value}
