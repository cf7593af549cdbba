"""The Go and TypeScript clients, installed outside the checkout, run their manuals' examples."""

import shutil

import pytest

from tests.support.manuals import (
    assert_prints_what_the_page_shows,
    compile_typescript,
    write_example,
)
from tests.support.processes import run
from tests.support.server_process import ROOT


def test_go_from_a_replace_line(server, require_tool, tmp_path):
    require_tool("go")
    write_example("service.md#Go", "go", server, tmp_path / "main.go")
    run("go", "mod", "init", "example.com/app", cwd=tmp_path)
    run("go", "mod", "edit", "-replace", f"adaptpool/client/go={ROOT}/client/go", cwd=tmp_path)
    run("go", "mod", "tidy", cwd=tmp_path)
    assert_prints_what_the_page_shows("service.md#Go", server, "go", "run", ".", cwd=tmp_path)


@pytest.fixture
def npm_package(require_tool, tmp_path):
    """Packed from a copy with nothing built in it."""
    require_tool("npm")
    source = tmp_path / "source"
    shutil.copytree(
        ROOT / "client/node", source, ignore=shutil.ignore_patterns("node_modules", "dist")
    )
    run("npm", "ci", cwd=source)
    run("npm", "pack", cwd=source)
    (package,) = source.glob("*.tgz")
    return package


def test_typescript_from_npm_pack(server, npm_package, tmp_path):
    app = tmp_path / "app"
    app.mkdir()
    run("npm", "install", "--prefix", app, npm_package)
    run(ROOT / "scripts/build-node", "--dependencies")
    example = write_example("service.md#TypeScript", "ts", server, app / "example.mts")
    assert_prints_what_the_page_shows(
        "service.md#TypeScript", server, "node", compile_typescript(example)
    )
    assert run("node", "-p", "require('adaptpool').Client.name", cwd=app) == "Client\n"
