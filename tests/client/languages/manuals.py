"""Takes the examples out of a client's manual, and runs them as a user would."""

import os
import re

from tests.support.processes import run
from tests.support.server_process import ROOT


def blocks(page, language):
    """`page` is a file of docs/, or one section of it, as "clients.md#Go"."""
    name, _, section = page.partition("#")
    text = (ROOT / "docs" / name).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    found = re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert found, f"{page} has no {language} example"
    return found


def write_example(page, language, server, path):
    """A page's examples make one program, which is pointed at `server`."""
    program = "\n".join(blocks(page, language))
    path.write_text(re.sub(r"127\.0\.0\.1:50051|unix:/tmp/pool\.sock", server.address, program))
    return path


def assert_prints_what_the_page_shows(page, server, *command, env=None, cwd=None):
    env = os.environ | {"ADAPTPOOL_SERVER": server.address} | (env or {})
    assert run(*command, env=env, cwd=cwd) == "".join(blocks(page, "text"))


def compile_typescript(path):
    """Checks the types too, and returns the JavaScript."""
    tools = ROOT / "client/node/node_modules"
    options = ["--strict", "--skipLibCheck", "--module", "node16", "--target", "es2022"]
    types = ["--typeRoots", tools / "@types", "--types", "node"]
    run(tools / ".bin/tsc", *options, *types, path, cwd=path.parent)
    return path.with_suffix(".mjs")
