"""The rules for `renamed_from`."""

from __future__ import annotations

from teal_dagster.project.findings import Findings
from teal_dagster.project.project import Project
from teal_dagster.project.resolver import BOOKKEEPING_SCHEMA


def check_renames(project: Project, findings: Findings) -> None:
    """A move must not take a table that something else of the project still names."""
    claimed: dict[str, str] = {}
    for model in project.built.values():
        if not (former := model.former):
            continue
        stored, problem = str(project.resolver.relation(former)).lower(), ""
        for other in project.models.values():
            is_here = project.same_database(other.connection, model.connection)
            if other.name.lower() == former.name.lower() or (
                is_here and str(project.resolver.relation(other)).lower() == stored
            ):
                problem = f"is still a {'model' if other.is_built else 'source'}, in {other.file}. Remove one of them"
        if former.stage.lower().partition("__")[0] == BOOKKEEPING_SCHEMA:
            problem = "lies in a reserved schema. Write the model's former name"
        if (first := claimed.setdefault(former.name.lower(), model.name)) != model.name:
            problem = f"{first} is renamed from too. Keep it in one of them"
        if problem:
            findings.error(model.profile.at("renamed_from"), f"'renamed_from' names {former.name}, which {problem}.")
