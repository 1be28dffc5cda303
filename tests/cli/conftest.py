import gc

import pytest


@pytest.fixture(autouse=True)
def freeze_existing_objects():
    """Exclude torch's objects from the garbage collection before each job of a sweep, which takes 0.3 s with them."""
    gc.freeze()
    yield
    gc.unfreeze()
