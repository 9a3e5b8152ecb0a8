"""Binds a pipeline's query in a DuckDB session, one transformation at a time, so that an error has its line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, cast

from teal_dagster.backends.duckdb.session import DuckDBSession
from teal_dagster.backends.session import Session
from teal_dagster.datafiles.options import DataFileError
from teal_dagster.datafiles.reader import read_files
from teal_dagster.errors import DatabaseError, ProjectError
from teal_dagster.project.project import Project
from teal_dagster.teckel.compiler import Compiler
from teal_dagster.teckel.document import Node
from teal_dagster.teckel.fields import coded
from teal_dagster.teckel.files import DataFile
from teal_dagster.teckel.model import OutputModel
from teal_dagster.teckel.step import Columns, NeedsData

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
    def __init__(self, session: DuckDBSession, has_rows: bool) -> None:
        self.session, self.has_rows = session, has_rows

    def declare(self, node: Node, table: str, query: str) -> Columns:
        try:
            with self.session.running(query):
                # An empty stand-in, so that binding what follows does not read the files again.
                self.session.cursor.execute(
                    f"CREATE OR REPLACE TEMPORARY TABLE {table} AS SELECT * FROM ({query}) LIMIT 0"
                )
                description = self.session.cursor.execute(f"SELECT * FROM temp.{table}").description
        except DatabaseError as error:
            raise _explained(error, node) from None
        return {name: kind for name, kind, *_ in description}

    def read(self, file: DataFile) -> str:
        try:
            return read_files(self.session, file.path, file.format, file.reading)
        except DataFileError as error:
            raise coded(file.place, "E-IO-001", str(error)) from None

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
    project: Project, model: OutputModel, session: Session, references: Mapping[str, str], *, has_rows: bool = True
) -> str:
    """`references` has the upstreams that are not read in place. Without `has_rows` they are empty stand-ins."""

    def ref(name: str) -> str:
        return references.get(name) or session.backend.spell(*project.resolver.parts(project.models[name]))

    session.execute("SET TimeZone = 'UTC'")
    catalog = _SessionCatalog(cast(DuckDBSession, session), has_rows)
    return Compiler(model.pipeline, ref, catalog).query(model.output.source)


@contextmanager
def coding_errors(project: Project, model: OutputModel) -> Iterator[None]:
    """Give an error from running the query its code, and the place of the input that it names, if any."""
    try:
        yield
    except DatabaseError as error:
        nodes = model.pipeline.needed_for(model.output.source)
        named = (node for node in nodes if node.file and node.file.path.split("*")[0] in str(error))
        raise _explained(error, next(named, model.pipeline.nodes[model.output.source])) from None


def _explained(error: DatabaseError, node: Node) -> ProjectError:
    # After this come DuckDB's own options, which a pipeline does not have.
    message = re.split(r"\n\s*(?:Possible|Candidate functions|The search space|file =)", str(error))[0].strip()
    code = next((code for pattern, code in _CODES.items() if re.search(pattern, message)), "E-EXPR-001")
    if node.file:
        return coded(node.file.place, "E-IO-001", message)
    return coded(node.fields.place, "E-X-RUN" if "E-X-" in message else code, message)
