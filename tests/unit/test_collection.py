"""What a compile leaves of the garbage collector's state."""

import gc
import sys

import pytest

from tilecc.core.collection import without_collection


@pytest.fixture
def compile_with_imports(monkeypatch):
    def run():
        with without_collection():
            for number in range(100):
                monkeypatch.setitem(sys.modules, f"imported{number}", None)
            return []

    return run


def is_among(wanted, objects):
    return any(each is wanted for each in objects)


def test_what_imports_define_is_made_old_and_stays_collectable(compile_with_imports):
    defined = compile_with_imports()
    assert gc.isenabled() and is_among(defined, gc.get_objects(generation=2))


def test_what_the_program_froze_stays_frozen(compile_with_imports):
    own = []
    gc.freeze()
    try:
        compile_with_imports()
        assert not is_among(own, gc.get_objects())
    finally:
        gc.unfreeze()
