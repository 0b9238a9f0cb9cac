"""Ruby, Java and PHP with their real tools. No registry is asked for a package, but by the user's first Maven build."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.gates.test_locking import add_side_by_side
from tests.support import HOST_ENV

pytestmark = [pytest.mark.toolchains, pytest.mark.anyio, pytest.mark.timeout(900)]

PLUGIN = "<plugin><artifactId>maven-{}-plugin</artifactId><version>{}</version></plugin>"
PLUGINS = {"resources": "3.3.1", "compiler": "3.13.0", "surefire": "3.2.5"}
POM = f"""<project>
<modelVersion>4.0.0</modelVersion><groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
<properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
<dependencies>
<dependency><groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId><version>5.10.2</version></dependency>
</dependencies>
<build><plugins>{"".join(PLUGIN.format(*each) for each in PLUGINS.items())}</plugins></build>
</project>
"""
JAVA = "src/main/java/Shop.java"
SHOP = "class Shop { static int n = 41 + 1; public static void main(String[] a) { System.exit(n - 42); } }\n"


def install(gated, files, command):
    gated.write(files)
    subprocess.run(command, shell=True, cwd=gated.root, check=True)
    gated.commit()


async def gates_test_the_commit(gated, source):
    await gated.passes(commit=gated.propose({source: gated.read(source).replace("41 + 1", "40 + 2")}))
    report = await gated.check(commit=gated.propose({source: gated.read(source).replace("41 + 1", "41 + 2")}))
    assert report.failing == {"test"}
    return report.results[-1]


async def test_ruby(gated):
    test = 'require "minitest/autorun"\nrequire "shop"\nclass T < Minitest::Test\n  def test_n = assert(N == 42)\nend\n'
    files = {
        "Gemfile": 'source "file:///no/gems"\ngem "minitest"\ngem "rake"\n',
        "Rakefile": 'require "rake/testtask"\nRake::TestTask.new { |task| task.pattern = "test/*_test.rb" }\n',
        "lib/shop.rb": "N = 41 + 1\n",
        "test/shop_test.rb": test,
    }
    install(gated, files, "bundle install --local")
    await gates_test_the_commit(gated, "lib/shop.rb")
    await add_side_by_side(gated, "Gemfile", 'gem "rake"', 'gem "rake"\ngem "{}"', ("csv", "matrix"))
    assert {"csv", "matrix"} <= set(gated.read("Gemfile.lock").split())
    await gated.passes("bundle exec ruby -r csv -r matrix -e 1")


async def test_php(gated):
    repositories = [{"type": "path", "url": "packages/*"}, {"packagist": False}]
    manifest = {"require": {"php": "*"}, "autoload": {"psr-4": {"": "src/"}}, "repositories": repositories}
    test = (
        "class ShopTest extends PHPUnit\\Framework\\TestCase { function testN() { $this->assertSame(42, Shop::N); } }"
    )
    files = {
        ".gitignore": "vendor\n",
        "composer.json": json.dumps(manifest),
        "phpunit.xml": '<phpunit bootstrap="vendor/autoload.php"><testsuite name="a"><directory>tests</directory>'
        "</testsuite></phpunit>",
        "src/Shop.php": "<?php class Shop { const N = 41 + 1; }",
        "tests/ShopTest.php": f"<?php {test}",
        **{f"packages/{name}/composer.json": f'{{"name": "shop/{name}", "version": "1.0"}}' for name in "ab"},
    }
    install(gated, files, "composer install --no-interaction")
    await gates_test_the_commit(gated, "src/Shop.php")
    await add_side_by_side(gated, "composer.json", '"php": "*"', '"php": "*", "{}": "1.0"', ("shop/a", "shop/b"))
    await gated.passes(
        "composer validate --no-check-publish --no-check-all && test -e vendor/shop/a -a -e vendor/shop/b"
    )


async def test_maven(gated, home):
    (downloads := Path(HOST_ENV["HOME"], ".m2")).mkdir(exist_ok=True)
    (home / ".m2").symlink_to(downloads)
    test = "class ShopTest { @org.junit.jupiter.api.Test void n() { assert Shop.n == 42; } }"
    files = {".gitignore": "target\n", "pom.xml": POM, JAVA: SHOP, "src/test/java/ShopTest.java": test}
    build = f"mvn -B -q -Dmaven.repo.local={home}/.m2/repository test"
    install(gated, files, f"{build} --offline || {build}")
    assert len((await gates_test_the_commit(gated, JAVA)).tests.failed) == 1


async def test_gradle(gated):
    script = """plugins { id 'java' }
        tasks.register('shop', JavaExec) { classpath = sourceSets.main.runtimeClasspath; mainClass = 'Shop' }
        test.dependsOn 'shop'
    """
    gated.commit({".gitignore": "build\n", "build.gradle": script, "settings.gradle": "", JAVA: SHOP})
    await gates_test_the_commit(gated, JAVA)


def test_the_documented_postgres_serves_gates_side_by_side(project):
    manual = (Path(__file__).parents[2] / "docs/gates.md").read_text()
    recipe = re.search(r"(?s)## A database for each gate.*?```toml\n(.*?)```", manual)[1]
    test = 'psql "$DATABASE_URL" -c "create table only_once (n int)"'
    project.commit({"codex-worker.toml": recipe.replace("npm test", test)})
    as_a_user = [] if os.geteuid() else ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
    checks = [subprocess.Popen([*as_a_user, "codex-worker", "check", "main"], cwd=project.root) for _ in range(2)]
    assert [check.wait() for check in checks] == [0, 0]
