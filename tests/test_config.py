import pytest

from codex_worker import SetupError
from codex_worker.config import Config


def load(tmp_path, text):
    (tmp_path / "codex-worker.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Config.load(tmp_path)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert load(tmp_path, "\ufeffparallel = 5\r\ngates = []\r\n") == Config(parallel=5, gates=[])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("paralel = 2", "unknown key `paralel`. Did you mean `parallel`?"),
        ("parallel = 0", "parallel: give at least 1, not 0."),
        ('parallel = "x"', "parallel: give a whole number, not 'x'."),
        ('turn_timeout = "1h"', "turn_timeout: give a number of seconds, not '1h'."),
        ("turn_timeout = 0", "turn_timeout: give more than 0, not 0."),
        ('review = "me"', "review: give 'none', 'pm', 'claude' or 'codex', not 'me'."),
        ('[roles.a]\nnetwork = "example.com"', "roles.a.network: give true or false or a list in [brackets]"),
        ("setup_env = [1]", "setup_env.0: give a text in quotes, not 1."),
        ('plan = ""', "plan: give some text"),
        ('[gates]\nname = "a"\nrun = "x"', "gates: write each gate as a [[gates]] table"),
        ('gates = ["pytest"]', "gates: write each gate as a [[gates]] table"),
        ('[[gates]]\nname = "a"', "gates.0.run is missing"),
        ('[[gates]]\nname = "a"\nrun = "x"\nparallel = 2', "gates.0: unknown key `parallel`. Move it above"),
        ('gates = [{name = "a", run = "x"}, {name = "a", run = "y"}]', "two gates are named `a`"),
        ("parallel = ", "not valid TOML"),
        ("a = " + "[" * 5000, "nests too deeply"),
        ("parallel = 2".encode("utf-16"), "Save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(SetupError) as error:
        load(tmp_path, text)
    assert message in str(error.value)
