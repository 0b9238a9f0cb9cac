import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker import agents_hash, verify_proof
from codex_worker.briefing.proof import without_proof

HASH = "3a48bd1b"


@pytest.mark.parametrize("data", [b"# Rules\nBe kind.\n", "\ufeff# Rules\r\nBe kind.\r\n", b"# Rules\rBe kind.\r"])
def test_the_hash_ignores_a_bom_and_line_ends(data):
    assert agents_hash(data) == HASH


@pytest.mark.parametrize("data", ["# Rules\nBe kind.", "# Rules \nBe kind.\n", "\ufeff\ufeff# Rules\nBe kind.\n"])
def test_the_hash_ignores_nothing_else(data):
    assert agents_hash(data) != HASH


@pytest.mark.parametrize(
    "line",
    [
        f"AGENTS_SUMMARY: be kind | HASH:{HASH}",
        f"**AGENTS_SUMMARY:** be kind | **HASH:** `{HASH}`",
        f"> `AGENTS_SUMMARY: be kind | HASH: {HASH.upper()}`\r",
        f"- **AGENTS\\_SUMMARY**: be kind \\| HASH:{HASH}.",
        f"AGENTS_SUMMARY：be kind｜HASH：{HASH}",
    ],
)
def test_decoration_is_fine(line):
    proof = verify_proof(f"Before.\n{line}\nAfter.", HASH)
    assert (bool(proof), proof.summary, proof.hash) == (True, "be kind", HASH)
    assert without_proof(f"Before.\n{line}\nAfter.") == "Before.\nAfter."


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (f"AGENTS_SUMMARY: a | HASH:{HASH}\nAGENTS_SUMMARY: b | HASH:00000000", "valid"),
        (f"AGENTS_SUMMARY: a | HASH:00000000\nAGENTS_SUMMARY: a | b | HASH:{HASH}", "valid"),
        (f"AGENTS_SUMMARY: a | HASH:{HASH}0", "mismatch"),
        (f"AGENTS_SUMMARY: a | HASH:{HASH[:7]}", "mismatch"),
        ("AGENTS_SUMMARY: <one line> | HASH:<8 hex>", "missing"),
        ("AGENTS_SUMMARY: | HASH:00000000", "missing"),
        (f"I read the rules, whose hash is `{HASH}`.", "valid"),
        (f"The commit is {HASH}77.", "missing"),
    ],
)
def test_the_right_hash_counts_anywhere(text, status):
    assert verify_proof(text, HASH).status == status


@given(st.text(), st.text(st.characters(categories=["L"]), min_size=1), st.binary())
def test_a_proof_holds_after_any_text_and_for_one_hash_only(before, summary, agents_file):
    digest = agents_hash(agents_file)
    text = f"{before}\nAGENTS_SUMMARY: {summary} | HASH:{digest}"
    assert verify_proof(text, digest).summary == summary
    assert verify_proof(text, digest)
    assert not verify_proof(text, agents_hash(agents_file + b"x"))


def test_the_proof_functions_import_nothing_heavy():
    code = "import sys; from codex_worker import agents_hash, verify_proof; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"git", "anyio", "rich", "pydantic", "jinja2"}
