"""Compiles an asset of a pipeline to one query, in which each input and transformation is a CTE."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from teal_dagster.datafiles.sql import literal, quote
from teal_dagster.project.findings import Findings
from teal_dagster.teckel.document import Node, Pipeline
from teal_dagster.teckel.files import DataFile
from teal_dagster.teckel.step import Columns, NeedsData, Step


class Catalog(Protocol):
    """What the compiler asks of a database. Some transformations need to know their source's columns."""

    def declare(self, node: Node, table: str, query: str) -> Columns | None:
        """Return a node's columns, or None if they are not known. Later queries call it `table`."""

    def read(self, file: DataFile) -> str:
        """Return the query for an input's rows."""

    def first_type(self, query: str) -> str | None:
        """Return the type of a query's first column, or None if it is not known."""

    def fetch(self, query: str) -> list[tuple[Any, ...]]: ...


class NoCatalog:
    def declare(self, node: Node, table: str, query: str) -> Columns | None:
        return None

    def read(self, file: DataFile) -> str:
        return f"SELECT * FROM read_{file.format}({literal(file.path)})"

    def first_type(self, query: str) -> str | None:
        return None

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        raise NeedsData


class Compiler:
    def __init__(self, pipeline: Pipeline, ref: Callable[[str], str], catalog: Catalog) -> None:
        self.pipeline, self.ref, self.catalog = pipeline, ref, catalog
        # Teckel's names differ by case, and DuckDB's do not.
        times = Counter(name.lower() for name in pipeline.nodes)
        self.tables = {
            name: quote(name if times[name.lower()] == 1 else f"{name} {at}") for at, name in enumerate(pipeline.nodes)
        }
        self.shapes: dict[str, Columns | None] = dict.fromkeys(pipeline.nodes)
        self.ctes: list[str] = []

    def query(self, name: str) -> str:
        for node in self.pipeline.needed_for(name):
            body = self._body(node)
            self.shapes[node.name] = self.catalog.declare(node, self.tables[node.name], body)
            self.ctes.append(f"{self.tables[node.name]} AS (\n  {body}\n)")
        return self._after_ctes(f"SELECT * FROM {self.tables[name]}")

    def validate(self, nodes: Iterable[Node]) -> None:
        """Raise the mistakes that show without any data."""
        findings = Findings()
        for node in nodes:
            with findings.collecting():
                try:
                    self._body(node)
                except NeedsData:
                    continue
        findings.raise_errors()

    def _after_ctes(self, query: str) -> str:
        return "WITH " + ",\n".join(self.ctes) + f"\n{query}"

    def _body(self, node: Node) -> str:
        if node.operation is None:
            return self.catalog.read(node.file) if node.file else f"SELECT * FROM {self.ref(node.model)}"
        before = {one.name: self.tables[one.name] for one in self.pipeline.needed_for(node.name) if one is not node}
        step = Step(
            node.name,
            node.fields,
            before,
            self.shapes,
            list(node.upstreams),
            fetch=lambda query: self.catalog.fetch(self._after_ctes(query)),
            first_type=self.catalog.first_type,
        )
        return node.operation.compile(step)
