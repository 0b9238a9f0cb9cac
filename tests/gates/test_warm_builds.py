"""A commit that fails from a cold start fails after a green one too, whatever its compiler has kept."""

import pytest

from tests.gates.samples import SAMPLES, create, user_variables
from tests.support import HOST_ENV

pytestmark = [pytest.mark.anyio, pytest.mark.toolchains, pytest.mark.timeout(900)]

CRATE = {".gitignore": "target\nCargo.lock\n", "Cargo.toml": '[package]\nname = "my-shop"\nedition = "2021"\n'}
GENERATED = 'include!(concat!(env!("OUT_DIR"), "/n.rs"));\n#[test]\nfn n() { assert_eq!(N, 42); }\n'
COPIES = """fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    std::fs::copy("n.txt", std::env::var("OUT_DIR").unwrap() + "/n.rs").unwrap();
}"""
BUILT = CRATE | {"build.rs": COPIES, "n.txt": "pub const N: u8 = 42;", "src/lib.rs": GENERATED}


@pytest.fixture(autouse=True)
def toolchains(home, tmp_path, monkeypatch):
    for name, value in user_variables(HOST_ENV, tmp_path / "registry").items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("files", "change"),
    [
        pytest.param(BUILT, {"build.rs": COPIES.replace("/n.rs", "/m.rs")}, id="output that is no longer written"),
        pytest.param(BUILT, {"n.txt": "pub const N: u8 = 43;"}, id="input that the build script does not declare"),
    ],
)
async def test_cargo_builds_the_projects_own_crates_anew(gated, files, change):
    gated.commit(files)
    await gated.passes()
    await gated.fails(commit=gated.propose(change))
    await gated.passes()


async def test_cargo_keeps_the_dependencies_that_it_has_built(gated, tmp_path):
    create(gated, SAMPLES["cargo"], tmp_path / "registry")
    assert "Compiling one" in await gated.fails("cargo test; false")
    assert "Compiling one" not in await gated.fails("cargo test; false")


async def test_cargo_builds_in_the_worktree_whatever_the_users_config_says(gated, home):
    (home / ".cargo").mkdir()
    (home / ".cargo/config.toml").write_text(f'[build]\ntarget-dir = "{home}/out"\nbuild-dir = "{home}/work"\n')
    gated.commit(CRATE | {"src/lib.rs": ""})
    await gated.passes()


async def test_go_sees_a_change_to_a_header_in_another_folder(gated, monkeypatch):
    monkeypatch.setenv("CGO_ENABLED", "1")
    monkeypatch.setenv("CC", "cc")
    source = 'package shop\n\n// #include "include/n.h"\nimport "C"\n\nconst N = C.N\n'
    gated.commit(SAMPLES["go"].files | {"shop.go": source, "include/n.h": "#define N 42\n"})
    await gated.passes("go test ./...")
    assert "FAIL" in await gated.fails("go test ./...", commit=gated.propose({"include/n.h": "#define N 43\n"}))
