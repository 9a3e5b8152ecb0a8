"""Gives a copy of a source the types that its columns declare."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from teal_dagster.backends.session import Session, temporary_name
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.columns import named_column
from teal_dagster.engine.declared_types import declared_type
from teal_dagster.engine.transfer.rows import Rows
from teal_dagster.engine.transfer.typed_rows import cast_as_declared
from teal_dagster.errors import DatabaseError
from teal_dagster.project.findings import mistake
from teal_dagster.project.profiles import ColumnProfile
from teal_dagster.project.resolver import Relation

_TEXT = SqlType(Family.TEXT, name="text")


def is_unsized(column: Column) -> bool:
    """Such a number arrives with as many digits as its values have."""
    return column.type.family is Family.DECIMAL and column.type.size is None


def typed_columns(declared: Sequence[ColumnProfile], columns: Sequence[Column]) -> dict[Column, ColumnProfile]:
    return {named_column(one.name, columns, "columns", one.at("name")): one for one in declared if one.type}


def copy_as_declared(rows: Rows, typed: Mapping[Column, ColumnProfile], target: Session, name: str) -> Relation:
    if not typed:
        return rows.copy_to(target, name)
    # As text, so that its digits need not fit anywhere before the cast.
    travelling = [replace(one, type=_TEXT) if one in typed and is_unsized(one) else one for one in rows.columns]
    landed = replace(rows, columns=travelling).copy_to(target, temporary_name())
    try:
        kinds = (declared_type(target, typed[one]) if one in typed else None for one in rows.columns)
        terms = [
            f"{cast_as_declared(target, landed, arrived, kind)} AS {target.quote(arrived.name)}"
            for arrived, kind in zip(target.columns(landed), kinds, strict=True)
        ]
        return target.stage(f"SELECT {', '.join(terms)} FROM {target.sql(landed)} AS q", name)[0]
    except DatabaseError as error:
        raise mistake(
            next(iter(typed.values())).at("type"), f"A value does not fit its declared type: {error}"
        ) from None
