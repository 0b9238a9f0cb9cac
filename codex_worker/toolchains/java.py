"""Java and Kotlin, with Maven or Gradle: the user's downloads, read-only, and ours for what those lack.

The JVM takes the user's home from the system and not from HOME, so each tool is told where to look.
"""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from codex_worker.toolchains.base import Kind, LockFile, Toolchain, Variables, texts_of
from codex_worker.toolchains.formats import Declarations, Toml
from codex_worker.toolchains.reading import text_of
from codex_worker.toolchains.site import Site
from codex_worker.toolchains.tree import Tree

_POM = Declarations(
    re.compile(
        r"(?m)^[ \t]*<dependency>\s*<groupId>[^<]*</groupId>\s*<artifactId>(?P<name>[^<]*)</artifactId>"
        r"(?:\s*<(?:version|scope|type|optional|classifier)>[^<]*</\w+>)*\s*</dependency>[ \t]*\r?\n"
    )
)
_BUILD_SCRIPT = Declarations(
    re.compile(
        r"""(?m)^[ \t]*\w*(?:[iI]mplementation|[aA]pi|Only)[ (]["']?"""
        r"""(?P<name>[\w.-]+:[\w.-]+|libs\.[\w.]+)(?::[\w.+-]+)?["']?\)?[ \t]*\r?\n"""
    )
)
_GRADLE_SCRIPTS = ("*.gradle", "*.gradle.kts")
_GRADLE_PROJECT = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
_WRAPPERS = ("gradlew", "mvnw", "*-wrapper.properties", "gradle.properties", ".mvn/*.config", ".mvn/*.xml")
# The task that CI names, and the one that checks the same and publishes nothing.
_GOALS = {
    "test": "test",
    "verify": "verify",
    "package": "verify",
    "install": "verify",
    "check": "check",
    "build": "check",
}
_SKIPS_TESTS = re.compile(r"-DskipTests|-Dmaven\.test\.skip|-x test|deploy|publish")
_GRADLE_DOWNLOADS = """allprojects {
    tasks.register("downloadDependencies") {
        def found = project.configurations
        doLast { found.matching { it.canBeResolved }.each { it.incoming.artifactView { lenient(true) }.files.files } }
    }
}
"""


class Java(Toolchain):
    name = "java"
    suffixes = (".java", ".kt", ".groovy")
    programs = ("mvn", "mvnw", "gradle", "gradlew", "java", "javac")
    manifests = ("pom.xml", *_GRADLE_SCRIPTS, "*.versions.toml", "gradle.lockfile", *_WRAPPERS)
    formats = {
        "pom.xml": _POM,
        **dict.fromkeys(_GRADLE_SCRIPTS, _BUILD_SCRIPT),
        "*.versions.toml": Toml(lists=("libraries",), locked=("versions",)),
    }
    lock_files = {"gradle.lockfile": LockFile("gradle --no-daemon dependencies --write-locks", install="")}
    litter = (".gradle/", ".kotlin/", "*.class")
    variables = Variables(passed="JAVA_HOME ANDROID_HOME MAVEN_HOME", folders={"SDKMAN_DIR": [".sdkman"]})

    def homes(self, tree: Tree) -> list[Path]:
        """A module is built from the outermost project."""
        folders = {Path(path).parent for path in tree.tracked(("pom.xml", *_GRADLE_PROJECT))}
        return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))

    def detect(self, folder: Path) -> dict[Kind, str]:
        command = self._command(folder, "test")
        return {"test": command} if command else {}

    def recognise(self, folder: Path, words: list[str]) -> tuple[Kind, str] | None:
        if Path(words[0]).name not in self.programs[:4] or _SKIPS_TESTS.search(" ".join(words)):
            return None
        goal = next((_GOALS[word] for word in reversed(words) if word in _GOALS), None)
        command = self._command(folder, goal) if goal else None
        return ("test", command) if command else None

    def junit(self, command: str) -> list[str]:
        if not command.endswith(" test"):  # a failed test would hide the later steps of `verify` and `check`
            return []
        return ["**/target/surefire-reports/TEST-*.xml" if "mvn" in command else "**/build/test-results/*/TEST-*.xml"]

    def is_tested_apart(self, folder: Path) -> bool:
        return False

    async def provide(self, site: Site) -> None:
        for folder in filter(site.tree.is_main, self.homes(site.tree)):
            if (site.tree.root / folder / "pom.xml").exists():
                await self._provide_maven(site, folder)
            else:
                await self._provide_gradle(site, folder)

    def registries(self, tree: Tree) -> Mapping[str, object]:
        return self.build_logic(tree)

    def build_logic(self, tree: Tree) -> Mapping[str, object]:
        poms = {path: _POM.rest(text) for path, text in texts_of(tree, ["pom.xml"]).items()}
        scripts = {path: _BUILD_SCRIPT.rest(text) for path, text in texts_of(tree, _GRADLE_SCRIPTS).items()}
        return {**poms, **scripts, **texts_of(tree, _WRAPPERS)}

    def first_lock_file(self, project: Path) -> str | None:
        return None

    async def lock(self, site: Site, folder: Path, name: str) -> bool:
        _configure_gradle(site)
        command = f"{self._gradle(site.tree.root / folder)} dependencies --write-locks"
        return await site.execute(command, folder, network=self.may_download(site))

    def _command(self, folder: Path, goal: str) -> str | None:
        project = self.tree.root / folder
        if (project / "pom.xml").exists():
            return f"{_maven(project)} --offline --fail-at-end {goal}"
        if any((project / name).exists() for name in _GRADLE_PROJECT):
            return f"{self._gradle(project)} --offline --continue {goal}"
        return None

    @staticmethod
    def _gradle(project: Path) -> str:
        """The wrapper, unless it would first have to download a Gradle and the machine has one."""
        wrapped = (project / "gradlew").exists() and (_users_distribution(project) or not shutil.which("gradle"))
        return f"{'sh gradlew' if wrapped else 'gradle'} --no-daemon --console=plain"

    def _is_as_in_checkout(self, site: Site) -> bool:
        return texts_of(site.tree, self.manifests) == texts_of(self.checkout, self.manifests)

    async def _provide_maven(self, site: Site, folder: Path) -> None:
        users_own, ours = Path.home() / ".m2" / "repository", site.caches / "maven"
        site.provided.env["MAVEN_USER_HOME"] = str(users_own.parent)
        site.provided.env["MAVEN_OPTS"] = f"-Dmaven.repo.local={users_own}"
        if users_own.is_dir() and self._is_as_in_checkout(site) and not site.setup:
            return
        if users_own.is_dir():  # links to the user's archives, and copies of the small notes that Maven rewrites
            source, target = shlex.quote(f"{users_own}/."), shlex.quote(str(ours))
            notes = "-type l ! -name '*.jar' ! -name '*.pom' ! -name '*.sha1' -delete"
            await site.execute(f"mkdir -p {target}; cp -Rsn {source} {target}; find {target} {notes}")
        site.provided.env["MAVEN_OPTS"] = f"-Dmaven.repo.local={ours}"
        download = f"{_maven(site.tree.root / folder)} --quiet dependency:go-offline"
        if not (site.setup or await site.execute(download, folder, network=self.may_download(site))):
            site.install_failed("mvn -B verify", fatal=False)

    async def _provide_gradle(self, site: Site, folder: Path) -> None:
        """Gradle writes in its home even when offline, so each worktree has one, which is kept from run to run."""
        home, project = _configure_gradle(site), site.tree.root / folder
        if distribution := _users_distribution(project):
            target = shlex.quote(str(home / "wrapper" / "dists"))
            await site.execute(f"mkdir -p {target} && cp -Rn {shlex.quote(str(distribution))} {target}")
        if site.setup or ("GRADLE_RO_DEP_CACHE" in site.provided.env and self._is_as_in_checkout(site)):
            return
        script = site.worktree.folder / "downloads.gradle"
        script.write_text(_GRADLE_DOWNLOADS)
        download = (
            f"{self._gradle(project)} --no-configuration-cache -I {shlex.quote(str(script))} downloadDependencies"
        )
        if not await site.execute(download, folder, network=self.may_download(site)):
            site.install_failed("./gradlew testClasses", fatal=False)


def _maven(project: Path) -> str:
    return "sh mvnw -B" if (project / "mvnw").exists() and not shutil.which("mvn") else "mvn -B"


def _users_gradle_home() -> Path:
    return Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle")


def _users_distribution(project: Path) -> Path | None:
    """The release that the project's wrapper asks for, if the user has downloaded it."""
    name = re.search(r"(gradle-[\w.-]+)\.zip", text_of(project / "gradle" / "wrapper" / "gradle-wrapper.properties"))
    folder = _users_gradle_home() / "wrapper" / "dists" / name[1] if name else None
    return folder if folder and folder.is_dir() else None


def _configure_gradle(site: Site) -> Path:
    home = site.worktree.folder / "gradle"
    site.provided.env["GRADLE_USER_HOME"] = str(home)
    if str(home) not in site.provided.shared:
        site.provided.shared.append(str(home))
    if (_users_gradle_home() / "caches" / "modules-2").is_dir():
        site.provided.env["GRADLE_RO_DEP_CACHE"] = str(_users_gradle_home() / "caches")
    return home
