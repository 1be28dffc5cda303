import shutil
from contextlib import chdir

import pytest
from small_runs import TRAIN_RND

from repro.cli import main


@pytest.fixture
def trained_run(tmp_path_factory, tmp_path):
    """Create `run`, a run of `TRAIN_RND` with checkpoints at 96 and 192 frames. It is trained once per session."""
    template = tmp_path_factory.getbasetemp() / "trained-run"
    if not template.exists():
        with chdir(tmp_path_factory.mktemp("training")):
            for frames in (96, 192):
                assert main(f"{TRAIN_RND} frames={frames} out=run".split()) == 0
            shutil.move("run", template)
    return shutil.copytree(template, tmp_path / "run")
