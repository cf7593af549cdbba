"""The examples of the Go, TypeScript and stubs' manuals print what they show."""

import sys

import pytest

from tests.support.manuals import (
    assert_prints_what_the_page_shows,
    blocks,
    compile_typescript,
    write_example,
)
from tests.support.server_process import ROOT


@pytest.mark.parametrize("language", ["go"], indirect=True)
@pytest.mark.parametrize("page", ["service.md#Go", "clients.md#Go"])
def test_go(language, page, server, tmp_path):
    example = write_example(page, language, server, tmp_path / "main.go")
    assert_prints_what_the_page_shows(page, server, "go", "run", example, cwd=ROOT / "client/go")


@pytest.mark.parametrize("language", ["node"], indirect=True)
@pytest.mark.parametrize(
    "page", ["service.md#TypeScript", "clients.md#Options", "clients.md#TypeScript"]
)
def test_typescript(language, page, server, tmp_path):
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/adaptpool").symlink_to(ROOT / "client" / language)
    example = write_example(page, "ts", server, tmp_path / "example.mts")
    assert_prints_what_the_page_shows(page, server, "node", compile_typescript(example))


def test_plain_generated_stubs(server, require_tool, tmp_path):
    require_tool("grpc_python_plugin")
    page = "api.md#From generated stubs"
    (tmp_path / "proto").symlink_to(ROOT / "proto")
    example = write_example(page, "python", server, tmp_path / "example.py")
    shell = ["bash", "-ec", blocks(page, "sh")[0] + '\nexec "$@"', "bash"]
    assert_prints_what_the_page_shows(page, server, *shell, sys.executable, example, cwd=tmp_path)
