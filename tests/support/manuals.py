"""Takes the examples out of the docs, and runs them as a reader would.

A page is a file of docs/, or one section of it, as "service.md#Go".
"""

import contextlib
import inspect
import io
import itertools
import json
import os
import pydoc
import re
import shlex

from tests.support.processes import run
from tests.support.server_process import ADAPTPOOL_BIN, ROOT

GRPC, HTTP, SOCKET = "127.0.0.1:50051", "127.0.0.1:8000", "unix:/tmp/pool.sock"
FENCE = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def all_blocks(page):
    """Each block's language and text."""
    name, _, section = page.partition("#")
    text = (ROOT / "docs" / name).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return FENCE.findall(text)


def blocks(page, language):
    found = [text for kind, text in all_blocks(page) if kind == language]
    assert found, f"{page} has no {language} example"
    return found


def aim(example, server):
    example = example.replace(GRPC, server.address).replace(SOCKET, server.address)
    return example.replace(HTTP, server.http_address or HTTP)


def follow_pages(start_server, folder, *pages, server=None):
    """Runs the pages' `python` and `sh` blocks in order, in the current folder.

    Each must print the `text` or `json` block that comes next, if one does. A block that starts
    adaptpool-server starts their `server`, on free ports or a socket in `folder`.
    Returns Python's variables.
    """
    variables = {"__name__": "example"}
    path = f"{ADAPTPOOL_BIN.parent}:{os.environ['PATH']}"
    printed, compared = None, 0
    for language, text in itertools.chain(*map(all_blocks, pages)):
        example = aim(text, server) if server else text
        if language == "sh" and text.startswith("adaptpool-server"):
            line = re.sub(f"{GRPC}|{HTTP}", "127.0.0.1:0", text).replace(SOCKET, f"unix:{folder}/s")
            server = start_server(*shlex.split(line)[1:])
        elif language in ("sh", "python"):
            assert server or not re.search(f"{GRPC}|{HTTP}|{SOCKET}", text), "no server was started"
            if language == "sh":
                env = os.environ | {"PATH": path, "no_proxy": "*"}
                printed = run("bash", "-ec", example, env=env)
            else:
                with contextlib.redirect_stdout(io.StringIO()) as output:
                    exec(example, variables)
                printed = output.getvalue()
            continue
        elif printed is not None and language in ("text", "json"):
            parse = json.loads if language == "json" else str.strip
            assert parse(printed) == parse(text), f"the page shows\n{text}but got\n{printed}"
            compared += 1
        printed = None
    assert compared, "no output was shown"
    return variables


def write_example(page, language, server, path):
    """For a program that is built first: a page's examples make one, which calls `server`."""
    path.write_text(aim("\n".join(blocks(page, language)), server))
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


def undocumented(*owners):
    """What modules and classes export, for which `help()` shows no docstring or no signature."""
    found = []
    for owner in owners:
        page = pydoc.render_doc(owner, renderer=pydoc.plaintext)
        for name in dir(owner) if isinstance(owner, type) else owner.__all__:
            value = getattr(owner, name)
            if name.startswith("_") or not callable(value):
                continue
            is_error = isinstance(value, type) and issubclass(value, Exception)
            # A dataclass with no docstring is given its signature as one.
            has_doc = value.__doc__ and not value.__doc__.startswith(f"{name}(")
            has_signature = is_error or "*args" not in str(inspect.signature(value))
            if not (has_doc and has_signature and f" {name}(" in page):
                found.append(f"{owner.__name__}.{name}")
    return found
