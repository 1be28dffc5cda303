"""The output path of a study's figure. An existing file is never overwritten."""

import os
import sys
from pathlib import Path


def require_new_png(path: str) -> None:
    """Exit unless `path` names a new PNG file in an existing directory. Call it before the study runs."""
    if Path(path).suffix.lower() != ".png" or not Path(path).parent.is_dir():
        sys.exit(f"Error: {path} is not a .png path in an existing directory.")
    if os.path.lexists(path):
        sys.exit(f"Error: {path} exists, and would be overwritten. Move it, or choose another path.")
