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
        ("parallel = 0", "parallel: give greater than or equal to 1, not 0."),
        ('[[gates]]\nname = "a"', "gates.0.run is missing"),
        ('[[gates]]\nname = "a"\nrun = "x"\nparallel = 2', "gates.0: unknown key `parallel`"),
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
