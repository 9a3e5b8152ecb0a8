"""Where a project's files are."""

from __future__ import annotations

import os
import re
from pathlib import Path

MACROS = "assets/macros"
MODELS = "assets/models"
PIPELINES = "assets/pipelines"
SEEDS = "assets/seeds"
TESTS = "assets/tests"
PROFILE = "profile.yaml"
FILE_NAME = re.compile(r".*\.(csv|tsv|parquet|n?d?jsonl?|xlsx)(\.gz|\.zst)?", re.IGNORECASE | re.DOTALL)


def expanded(path: str) -> Path:
    """Expand `~`. `Path.expanduser` raises for `~data/x`, which a shell takes as written."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
