"""The top level of the package, whose names are imported lazily."""

import inspect
import subprocess
import sys

import pytest

import fastcart as fc


def test_import_and_help_load_no_heavy_library():
    code = "import sys, fastcart.cli; fastcart.cli.main(['--help']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"fastcart.cli", "matplotlib", "numba", "pyarrow", "scipy"} & set(words) == {"fastcart.cli"}


@pytest.mark.parametrize("name", [name for name in fc.__all__ if callable(getattr(fc, name))])
def test_an_editor_can_read_each_signature(name):
    """This evaluates the annotations, which a name known only to the type checker would break."""
    public = getattr(fc, name)
    methods = [method for key, method in vars(public).items() if inspect.isfunction(method) and key[0] != "_"]
    for function in methods if inspect.isclass(public) else [public]:
        assert inspect.signature(function).return_annotation is not inspect.Signature.empty
