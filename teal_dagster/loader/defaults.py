"""A stage's `defaults`."""

from __future__ import annotations

from teal_dagster.project.findings import Findings
from teal_dagster.project.profiles import ModelProfile

_OF_ONE_MODEL = {"name", "renamed_from"}
_OF_A_STRATEGY = {"latest_by", "delete_when", "replace_by", "ignore_changes", "partition_by", "lookback"}
_OF_A_TABLE = {"order_by", "engine"}


def check_defaults(defaults: ModelProfile, findings: Findings) -> None:
    for key in defaults.model_fields_set & _OF_ONE_MODEL:
        findings.error(defaults.at(key), f"'{key}' cannot be a default. Set it in the model's own profile.")
    if defaults.materialization == "raw":
        findings.error(defaults.at("materialization"), "'raw' cannot be a default. Set it for each Python asset.")


def with_defaults(own: ModelProfile, defaults: ModelProfile | None, *, is_sql: bool = True) -> ModelProfile:
    """Fill in the keys that the model does not set, except those meant for another kind of model."""
    if defaults is None:
        return own
    keys = defaults.model_fields_set - own.model_fields_set - _OF_ONE_MODEL
    if defaults.materialization == "raw" or (not is_sql and defaults.materialization in ("view", "custom")):
        keys.discard("materialization")
    kind = (defaults if "materialization" in keys else own).materialization
    if kind != "incremental":
        keys -= {"strategy", *_OF_A_STRATEGY}
    if "strategy" in own.model_fields_set and own.strategy != defaults.strategy:
        keys -= _OF_A_STRATEGY
    if kind not in ("table", "incremental"):
        keys -= _OF_A_TABLE
    places = {key: place for key, place in defaults.places.items() if key.partition("[")[0] in keys}
    return own.model_copy(update={key: getattr(defaults, key) for key in keys} | {"places": own.places | places})
