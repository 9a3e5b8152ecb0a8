"""Profile keys that have no meaning together."""

from __future__ import annotations

from teal_dagster.project.findings import Findings
from teal_dagster.project.handover import Handover, handovers, relays
from teal_dagster.project.model import Model, ScriptModel, ViewModel
from teal_dagster.project.partitions import window_names
from teal_dagster.project.project import Project
from teal_dagster.templates import Template


def check_profile(model: Model, has_partitions: bool, findings: Findings) -> None:
    profile, given = model.profile, model.profile.model_fields_set

    def refuse(key: str, why: str) -> None:
        findings.error(profile.at(key), f"'{key}' {why}")

    for key in given & {"strategy", "partition_by"}:
        if not model.is_incremental:
            refuse(key, f"needs 'materialization: incremental', and this model is a {model.kind}.")
    needed = "replace_by" if profile.strategy == "replace" else "primary_key_fields"
    if profile.strategy != "append" and not getattr(profile, needed):
        findings.error(profile.at("strategy"), f"'strategy: {profile.strategy}' needs '{needed}'.")
    for key, strategy in (("latest_by", "merge"), ("delete_when", "merge"), ("replace_by", "replace")):
        if getattr(profile, key) and profile.strategy != strategy:
            refuse(key, f"needs 'strategy: {strategy}'.")
    if profile.latest_by.lower() in map(str.lower, profile.primary_key_fields):
        refuse("latest_by", f"names '{profile.latest_by}', which is part of the key.")
    if profile.ignore_changes and profile.strategy != "scd2":
        refuse("ignore_changes", "needs 'strategy: scd2'.")
    for name in set(profile.ignore_changes) & set(profile.primary_key_fields):
        refuse("ignore_changes", f"names '{name}', which is part of the key.")
    if profile.partition_by and profile.strategy != "append":
        refuse("partition_by", f"replaces a window of rows, so it cannot go with 'strategy: {profile.strategy}'.")
    if profile.partition_by and not has_partitions:
        refuse("partition_by", "needs 'partitions' in profile.yaml, such as {every: day, start: 2024-01-01}.")
    if "lookback" in given and not profile.partition_by:
        refuse("lookback", "counts partitions, so it needs 'partition_by'.")
    seen: set[str] = set()
    for column in profile.columns:
        if column.name in seen:
            findings.error(column.at("name"), f"'columns' lists '{column.name}' twice. Keep one.")
        seen.add(column.name)


def check_window_use(template: Template, has_partitions: bool, findings: Findings) -> None:
    for name in () if has_partitions else window_names(template):
        findings.error(template.names[name], f"{name} needs 'partitions' in profile.yaml.")


def check_support(project: Project, model: Model, findings: Findings) -> None:
    """Refuse by name what the model's database cannot guarantee."""
    connection, profile = project.connections[model.connection], model.profile
    backend, how = connection.backend, handovers(project, model)
    blocking = [check for check in project.checks_on[model.name] if check.blocking]
    for key in sorted(profile.model_fields_set & {"order_by", "engine"}):
        if not model.is_table:
            findings.error(
                profile.at(key), f"'{key}' needs a table or an incremental, and this model is a {model.kind}."
            )
        elif not backend.has_layouts:
            findings.error(
                profile.at(key), f"'{key}' is for ClickHouse, and this model is on {connection.type_name}. Remove it."
            )
    for key, why in backend.unsupported(model).items():
        findings.error(profile.at(key), f"'{key}' {why}")
    if isinstance(model, ViewModel) and how and blocking and not backend.transactional_ddl:
        findings.error(
            blocking[0].place, f"A test cannot block a view of copied rows on {connection.type_name}. Use a table."
        )
    if not isinstance(model, ScriptModel):
        return
    if model.name in relays(project) and not backend.transactional_ddl:
        why = f"On {connection.type_name} a script cannot pass new rows on exactly once. Make it a table."
        findings.error(profile.at("is_data_framed"), why)
    if profile.atomic and not backend.can_roll_back("\n;".join(model.code)):
        findings.error(profile.at("materialization"), no_rollback(connection.type_name))
    needing = {"blocking tests": blocking, "'retries'": profile.retries, "new rows": Handover.NEW_ROWS in how.values()}
    for what in (what for what, used in needing.items() if used and not profile.atomic):
        findings.error(
            profile.at("atomic"), f"A script with 'atomic: false' cannot have {what}: that needs a rollback."
        )


def no_rollback(type_name: str) -> str:
    return f"{type_name} cannot roll this script back if it fails midway. To accept that, set 'atomic: false'."
