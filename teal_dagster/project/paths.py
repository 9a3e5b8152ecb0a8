"""Where a project's files are."""

from __future__ import annotations

import os
from pathlib import Path

MODELS = "assets/models"
PIPELINES = "assets/pipelines"
TESTS = "assets/tests"
PROFILE = "profile.yaml"


def expanded(path: str) -> Path:
    """Expand `~`. `Path.expanduser` raises for `~data/x`, which a shell takes as written."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
