import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.plan import Task


def commands(read, body):
    indented = "".join(f"  {line}\n" for line in body.splitlines())
    (task,) = read(f"- [ ] T1: Build it `cc:TODO`\n{indented}").tasks
    assert Task.from_text(f"Build it\n{body}").verify == task.verify
    return list(task.verify)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Verify: `make test`", ["make test"]),
        ("- **Verify:** `make test` passes", ["make test"]),
        ("- **Verify**: run `pytest`.", ["pytest"]),
        ("1. _verify：_ `./check.sh` exits 0", ["./check.sh"]),
        ("- [ ] Verify: ``test `cat a` = 1``", ["test `cat a` = 1"]),
        ("> Verify: `make`", ["make"]),
        ("Keep the API. Verify: `make`", ["make"]),
        ("- Verify: `make a`, `make b` and `make c`\n- Verify: `make d`", ["make a", "make b", "make c", "make d"]),
        ("Verify: `cat out` prints `rm -r src`", ["cat out"]),
        ("- Verify:\n  - `make a`\n  - `make b` passes\n- Then see `make c`", ["make a", "make b"]),
        ("Verify:\n```sh\ncd web\nnpm test\n```", ["set -e\ncd web\nnpm test"]),
    ],
)
def test_commands(read, body, expected):
    assert commands(read, body) == expected


@pytest.mark.parametrize(
    "body",
    [
        "DoD: `make test` passes",
        "Verify that `make test` passes",
        "Verify: the page loads after `npm start`",
        "Verify: `config.json` is written",
        "Verify: `GET /orders` returns 200",
        "- Verify: `tests/test_cart.py`",
        "Explain ``the line. Verify: `make` `` in the manual",
        "```\nVerify: `make`\n```",
        "<!--\nVerify: `make`\n-->",
        "~~Verify: `make`~~",
        "Verify:\n```python\nprint(1)\n```",
    ],
)
def test_other_text_is_never_run(read, body):
    assert commands(read, body) == []


def test_a_column_of_that_name_counts_and_a_dod_column_does_not(read):
    plan = read("| ID | Task | DoD | Verify | Status |\n|-|-|-|-|-|\n| 1 | a | `make a` | `make b \\| cat` | cc:TODO |")
    assert plan.tasks[0].verify == ("make b | cat",)


@given(st.lists(st.sampled_from(["Verify:", "`", "``", "```", "\n", "- ", " ", "*", "make", ". ", "<!--", "-->"])))
def test_a_command_needs_the_label_and_backticks(pieces):
    text = "".join(pieces)
    found = Task.from_text(f"Build it\n{text}").verify
    assert all(found)
    assert not found or "`" in text.partition("Verify:")[2]
