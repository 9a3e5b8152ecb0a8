"""Our tables in `_teal` that hold rows on a model's behalf."""

from __future__ import annotations

import hashlib
import re

from teal_dagster.backends.base import Relation
from teal_dagster.loader.rules import BOOKKEEPING_SCHEMA
from teal_dagster.project.model import Model


def _side_table(purpose: str, *models: Model) -> Relation:
    names = " ".join(model.name for model in models).lower()
    readable = re.sub(r"[^a-z0-9]", "_", names)[:40]
    return Relation(BOOKKEEPING_SCHEMA, f"{purpose}_{readable}_{hashlib.sha256(names.encode()).hexdigest()[:10]}")


def batches_table(producer: Model) -> Relation:
    """Holds a framed incremental's new rows until every consumer has them."""
    return _side_table("batches", producer)


def result_table(script: Model) -> Relation:
    """Holds the result of a framed script's last statement."""
    return _side_table("result", script)


def copy_table(view: Model, producer: Model) -> Relation:
    """Holds the rows from another database, or the frame, that a view reads."""
    return _side_table("copy", view, producer)
