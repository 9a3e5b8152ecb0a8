"""Binds a pipeline's query in a DuckDB session, one transformation at a time, so that an error has its line."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from teal_dagster.backends.duckdb.session import DuckDBSession
from teal_dagster.backends.session import Session
from teal_dagster.errors import DatabaseError, ProjectError
from teal_dagster.project.model import Model, Project
from teal_dagster.project.pipelines.compiler import Compiler
from teal_dagster.project.pipelines.document import Node
from teal_dagster.project.pipelines.fields import coded
from teal_dagster.project.pipelines.files import DataFile
from teal_dagster.project.pipelines.step import Columns, NeedsData

_CODES = {
    "CSV Error|sniffing|IO Error|Malformed JSON|Parquet|magic bytes": "E-IO-001",
    "must appear in the GROUP BY|cannot contain aggregates": "E-AGG-001",
    "Set operations": "E-SCHEMA-001",
    "Could not find key": "E-EXPR-006",
    "Referenced column|does not have a column|not found in FROM": "E-COL-001",
    "Ambiguous": "E-JOIN-001",
    "Conversion Error|Out of Range": "E-TYPE-001",
}


class _SessionCatalog:
    def __init__(self, session: DuckDBSession, root: Path, has_rows: bool) -> None:
        self.session, self.root, self.has_rows = session, root, has_rows

    def declare(self, node: Node, table: str, query: str) -> Columns:
        try:
            with self.session.running(query):
                # An empty stand-in, so that binding what follows does not read the files again.
                self.session.cursor.execute(
                    f"CREATE OR REPLACE TEMPORARY TABLE {table} AS SELECT * FROM ({query}) LIMIT 0"
                )
                description = self.session.cursor.execute(f"SELECT * FROM temp.{table}").description
        except DatabaseError as error:
            raise _explained(error, node, self.root) from None
        return {name: kind for name, kind, *_ in description}

    def first_type(self, query: str) -> str | None:
        # A query that does not bind is reported when its transformation is declared.
        with suppress(DatabaseError):
            return str(self.session.rows(f"DESCRIBE {query}")[0][1])
        return None

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        if not self.has_rows:
            raise NeedsData
        return self.session.rows(query)


def bound_query(
    project: Project, model: Model, session: Session, references: Mapping[str, str], *, has_rows: bool = True
) -> str:
    """`references` has the upstreams that are not read in place. Without `has_rows` they are empty stand-ins."""
    assert model.pipeline and model.output

    def ref(name: str) -> str:
        return references.get(name) or session.backend.spell(project.models[name].stage, project.models[name].table)

    session.execute("SET TimeZone = 'UTC'")
    catalog = _SessionCatalog(cast(DuckDBSession, session), project.root, has_rows)
    return Compiler(model.pipeline, project.root, ref, catalog).query(model.output.source)


@contextmanager
def coding_errors(project: Project, model: Model) -> Iterator[None]:
    """Give an error from running the query its code, and the place of the input that it names, if any."""
    assert model.pipeline and model.output
    try:
        yield
    except DatabaseError as error:
        nodes = model.pipeline.needed_for(model.output.source)
        named = (node for node in nodes if node.file and node.file.path.split("*")[0] in str(error))
        raise _explained(error, next(named, model.pipeline.nodes[model.output.source]), project.root) from None


def _explained(error: DatabaseError, node: Node, root: Path) -> ProjectError:
    # After this come DuckDB's own options, which a pipeline does not have.
    message = re.split(r"\n\s*(?:Possible|Candidate functions|The search space|file =)", str(error))[0].strip()
    code = next((code for pattern, code in _CODES.items() if re.search(pattern, message)), "E-EXPR-001")
    if node.file:
        sniffing = node.file.format == "csv" and "sniffing" in message
        return coded(node.file.place, "E-IO-001", (sniffing and _odd_row(node.file, root)) or message)
    return coded(node.fields.place, "E-X-RUN" if "E-X-" in message else code, message)


def _odd_row(file: DataFile, root: Path) -> str:
    """When DuckDB cannot make out a file's shape, it does not say where it goes wrong."""
    with (
        suppress(OSError, TypeError),
        (root / file.path).open(newline="", encoding="utf-8-sig", errors="replace") as lines,
    ):
        rows = csv.reader(lines, delimiter=file.options["delim"], quotechar=file.options["quote"], strict=True)
        width, line = 0, 1
        try:
            for row in rows:
                if row and len(row) != (width := width or len(row)):
                    return f"{file.path}, line {line}: the row has {len(row)} fields, and the first has {width}."
                line = rows.line_num + 1
        except csv.Error as error:
            return f"{file.path}, line {line}: a quote in this row is not closed properly ({error})."
    return ""
