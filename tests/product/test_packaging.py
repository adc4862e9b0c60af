import inspect
import tomllib
from pathlib import Path

import idtrail

ROOT = Path(__file__).parents[2]


def test_every_package_is_listed_for_the_wheel():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]
    found = {
        ".".join([package, *marker.parent.relative_to(ROOT / folder).parts])
        for package, folder in setuptools["package-dir"].items()
        for marker in (ROOT / folder).rglob("__init__.py")
    }
    assert found == set(setuptools["packages"])


def test_every_public_function_has_a_signature_that_tools_can_read():
    functions = [each for name in idtrail.__all__ if inspect.isfunction(each := getattr(idtrail, name))]
    assert idtrail.query in functions
    assert all(inspect.signature(each).return_annotation is not inspect.Signature.empty for each in functions)
