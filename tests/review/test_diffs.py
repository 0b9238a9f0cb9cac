import pytest

from codex_worker.repo.repository import Repository
from codex_worker.review.diffs import review_diff

pytestmark = pytest.mark.anyio


async def diff_of(checkout, before, after):
    base, commit = checkout.commit(before), checkout.commit(after)
    return await review_diff(await Repository.open(checkout.root), base, commit)


async def test_a_nul_does_not_hide_source_code(checkout):
    diff = await diff_of(
        checkout, {"old.js": "a()\n"}, {"old.js": "b() // \0\n", "新 規.js": "c() // \0\n", "z": "z\n"}
    )
    assert "\n-a()\n+b() // \\x00\n" in diff and "\n+c() // \\x00\n" in diff and "\n+z\n" in diff
    assert "Binary" not in diff and diff.count("diff --git") == 3


async def test_attributes_do_not_hide_source_code(checkout):
    assert "\n+hidden\n" in await diff_of(
        checkout, {".gitattributes": "*.py -diff\n", "a.py": ""}, {"a.py": "hidden\n"}
    )


async def test_a_real_binary_is_only_named(checkout):
    diff = await diff_of(checkout, {"gone.png": b"\0\xfe"}, {"gone.png": None, "logo.png": b"\x89PNG\0\xff" * 1000})
    assert diff.count("Binary files") == 2 and len(diff) < 500


async def test_control_characters_are_spelt_out(checkout):
    diff = await diff_of(checkout, {}, {"a": "\x1b]0;run()\x07 x\rdiff --git \u202e 日本語\r\n"})
    assert diff.endswith("\n+\\x1b]0;run()\\x07 x\\rdiff --git \\u202e 日本語\r\n")
