"""The docs' examples print what they show, and `help()` tells of every public function."""

import pytest

import adaptpool.xarray
from tests.support.manuals import blocks, undocumented
from tests.support.python_programs import run_python


@pytest.mark.parametrize("page", ["python.md", "signals.md", "folders.md"])
def test_a_page_prints_what_it_shows(follow, page):
    follow(page)


@pytest.mark.parametrize("page", ["service.md", "batches.md"])
def test_a_page_that_uses_curl_prints_what_it_shows(follow, require_tool, page):
    require_tool("curl")
    follow(page)


def test_the_page_on_rasters_prints_what_it_shows(follow, server):
    follow("rasters.md", server=server)


def test_our_side_of_the_guide_for_paddle_prints_what_it_shows(follow):
    follow("paddle.md#The same layer here", "paddle.md#Where the results differ")


def test_the_readmes_example_prints_what_its_comment_shows():
    example = blocks("../README.md", "python")[0]
    assert run_python(example) == example.rpartition("#")[2].split()


def test_every_public_function_has_a_signature_and_a_docstring():
    clients = adaptpool.Client, adaptpool.AsyncClient
    assert not undocumented(adaptpool, adaptpool.xarray, *clients)
