import ast
import graphlib
from pathlib import Path

SOURCE = Path(__file__).parents[3] / "client/python/src"


def test_no_modules_import_each_other_in_a_circle():
    paths = {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCE.glob("adaptpool/**/*.py")
    }

    def imported(path):
        """Also those inside a function, or for annotations only."""
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                for name in (f"{node.module}.{alias.name}" for alias in node.names):
                    yield name if name in paths else node.module

    graph = {module: paths.keys() & imported(path) for module, path in paths.items()}
    assert "adaptpool._spec" in graph["adaptpool"]
    graphlib.TopologicalSorter(graph).prepare()  # It raises an error that names the circle.
