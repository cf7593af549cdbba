import sys

import pytest

from tests.client.languages.manuals import assert_prints_what_the_page_shows, blocks, write_example
from tests.support.python_programs import run_python


@pytest.mark.parametrize("page", ["python.md", "rasters.md"])
def test_the_examples_print_what_the_manual_shows(page, local_server, tmp_path):
    example = write_example(page, "python", local_server, tmp_path / "example.py")
    assert_prints_what_the_page_shows(page, local_server, sys.executable, example)


def test_the_readmes_example_prints_what_its_comment_shows():
    example = blocks("../README.md", "python")[0]
    assert run_python(example) == example.rpartition("#")[2].split()
