"""Finds wrong columns and types before anything is built, by binding each query against empty stand-ins."""

from __future__ import annotations

import glob
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from teal_dagster.backends.session import Session
from teal_dagster.backends.types import PORTABLE_DIGITS, Column, Family, SqlType
from teal_dagster.engine.checks.column_tests import picked_rows
from teal_dagster.engine.columns import find_column, index_field, named_column
from teal_dagster.engine.declared_types import check_contract, contract_of, declared_type
from teal_dagster.engine.materialize.change_feed import check_delete_when, latest_column
from teal_dagster.engine.metadata.sources import external_sources, stored_beside
from teal_dagster.engine.partitions import window_condition
from teal_dagster.engine.rendering import render
from teal_dagster.engine.run import Notify, Run
from teal_dagster.engine.seeds import seed_query
from teal_dagster.engine.state import records
from teal_dagster.engine.state.identity import home_connection
from teal_dagster.engine.transfer.python_results import PythonResult
from teal_dagster.engine.working_directory import working_in
from teal_dagster.errors import DatabaseError, Place, Problem, ProjectError, TealError
from teal_dagster.operations.stored_columns import check_history
from teal_dagster.project.checks import Check, ColumnCheck, SqlCheck
from teal_dagster.project.findings import Findings, mistake
from teal_dagster.project.graph import reach
from teal_dagster.project.handover import handovers
from teal_dagster.project.loaded import SeedModel
from teal_dagster.project.model import VALID_FROM, VALID_TO, Model, SqlModel
from teal_dagster.project.resolver import Relation
from teal_dagster.secrets import mask
from teal_dagster.teckel.model import OutputModel

_MISSING_TABLE = re.compile(r"Table with name|Catalog \S+ does not exist|(schema|relation) \S+ does not exist")
_UNREADABLE = ("IO Error", "HTTP Error", "Extension Autoloading Error", "Missing Extension Error")


class _Unchecked(Exception):
    """Its text is the reason."""


@dataclass(frozen=True)
class _Shape:
    dialect: str
    columns: list[Column]


@dataclass
class CheckReport:
    findings: Findings = field(default_factory=Findings)
    checked: int = 0
    #: Each model or test that could not be checked, with the reason.
    unchecked: dict[str, str] = field(default_factory=dict)


class Binder:
    def __init__(self, run: Run, notify: Notify, *, connect: bool) -> None:
        self.run, self.project, self.notify, self.connect = run, run.project, notify, connect
        self.report = CheckReport()
        self.shapes: dict[str, _Shape] = {}
        #: For the outputs of pipelines.
        self.queries: dict[str, str] = {}
        self.reachable: set[str] = set()
        #: The SQL that was bound last.
        self._bound = ""

    def check(self, names: Collection[str]) -> CheckReport:
        """Check these models, which include their ancestors, and their tests."""
        from teal_dagster.backends.duckdb.python import in_memory

        for connection in self.project.connections.values() if self.connect else ():
            self._try_connection(connection.name, connection.place)
        with working_in(self.project.root), in_memory() as self.memory:
            self.memory.execute("SET autoinstall_known_extensions = false")
            for model in (model for name, model in self.project.models.items() if name in names):
                if model.is_built:
                    self._note(model, self._model)
                else:
                    self._take_stored_shape(model)
            for check in (check for check in self.project.checks if check.model in names):
                self._note(check, self._test)
        return self.report

    def _try_connection(self, name: str, place: Place) -> None:
        try:
            # Opening a file that is not there yet would create it.
            if self.run.backend(name).exists():
                with self.run.session(name, self.notify):
                    self.reachable.add(name)
        except TealError as error:
            self.report.findings.error(place, mask(str(error)))

    def _note(self, node: Model | Check, bind: Callable[..., None]) -> None:
        try:
            bind(node)
            self.report.checked += 1
        except _Unchecked as why:
            self.report.unchecked[node.name] = mask(str(why))
        except ProjectError as error:
            self.report.findings.errors += [Problem(one.place, mask(one.message)) for one in error.problems]
        except DatabaseError as error:
            self.report.unchecked[node.name] = mask(str(error).splitlines()[0])

    def _model(self, model: Model) -> None:
        for hook in (one for one in model.hooks if "Input" not in one.template.names):
            render(self.project, model, self.run.task, hook=hook, references={})
        if isinstance(model, OutputModel):
            self.shapes[model.name] = _Shape("duckdb", self._pipeline(model))
            return
        if isinstance(model, SeedModel):
            columns = self.memory.describe(seed_query(self.memory, model))
            for column in model.typed_columns:
                named_column(column.name, columns, "columns", column.at("name"))
            self._take_declared_shape(model, _Shape("duckdb", columns))
            self._profile_columns(self.memory, model, self.shapes[model.name].columns)
            if model.is_incremental and model.connection in self.reachable:
                with self.run.session(model.connection, self.notify) as session, self._comparing(session, [model.name]):
                    check_history(self.project, session, model, self.shapes[model.name].columns, "")
            return
        if model.has_side_effects or not isinstance(model, SqlModel):
            self._take_stored_shape(model)
            if model.language == "python":
                self._take_python_shape(model)
            raise _Unchecked("a script or Python asset is not run")
        if model.uses("this", "ModelFields"):
            self._take_stored_shape(model)
        with self._session(model) as session:
            columns = self._bind(session, model, incremental=False)
            added = _validity(session, model)
            self.shapes[model.name] = _Shape(session.backend.dialect, columns + added)
            increment, query = columns, self._bound
            if model.is_incremental and model.uses("IsIncremental") and self._can_bind_this(session, model):
                bound = self._bind(session, model, incremental=True)
                increment, query = (bound, self._bound) if model.adds_to_history else (columns, query)
            self._profile_columns(session, model, columns + added)
            with self._comparing(session, model.reads):
                check_contract(session, model, columns + added)
            if model.is_incremental and session is not self.memory:
                with self._comparing(session, model.reads):
                    check_history(self.project, session, model, increment, query)

    def _can_bind_this(self, session: Session, model: Model) -> bool:
        return session.backend.transactional_ddl or bool(session.kind(self.project.resolver.relation(model)))

    @contextmanager
    def _comparing(self, session: Session, read: Collection[str]) -> Iterator[None]:
        """Rows from another kind of database may arrive with other types than their stand-ins have."""
        is_exact = all(self.shapes[name].dialect == session.backend.dialect for name in read if name in self.shapes)
        try:
            yield
        except ProjectError as error:
            if is_exact or not session.backend.transactional_ddl:
                raise
            for problem in error.problems:
                self.notify(mask(f"warning: {problem.place}: A run may fail. {problem.message}"))

    def _reads_current_tables(self, session: Session, node: Model | Check) -> bool:
        """Whether it has stored or declared columns to compare, and what it reads can serve in place of stand-ins."""
        if not isinstance(node, Model) or not (node.is_incremental or contract_of(node)):
            return False
        project = self.project
        above = [project.models[name] for name in reach(node.reads, lambda name: project.models[name].reads)]
        return not any(handovers(project, one) for one in (node, *above)) and all(
            records.peek(session, project.resolver.relation(one)).code_version == one.code_version
            for one in above
            if one.is_built
        )

    def _pipeline(self, model: OutputModel) -> list[Column]:
        from teal_dagster.engine.pipelines.query import bound_query
        from teal_dagster.teckel.step import NeedsData

        for source in external_sources(self.project, model):
            if "://" in source.name or not next(glob.iglob(source.name, recursive=True), None):  # noqa: PTH207
                raise _Unchecked(f"{source.name} is remote, or not there yet")
        with self._stand_ins(self.memory, model, {name: self._shape(name) for name in model.reads}) as references:
            try:
                query = bound_query(self.project, model, self.memory, references, has_rows=not model.reads)
            except NeedsData:
                raise _Unchecked("its columns depend on the rows of a model") from None
            self.queries[model.name] = query
            return self.memory.describe(query)

    def _profile_columns(self, session: Session, model: Model, columns: list[Column]) -> None:
        profile = model.profile
        named = [(name, "ignore_changes", profile.at("ignore_changes")) for name in profile.ignore_changes]
        named += [(column.name, "columns", column.at("name")) for column in profile.columns]
        steps: list[Callable[[], object]] = [partial(named_column, name, columns, key, at) for name, key, at in named]
        for index, place in model.indexes.items():
            steps += [partial(index_field, session, one, columns, index.profile_key, place) for one in index.fields]
        if profile.partition_by and self.project.partitions:
            steps.append(partial(window_condition, session, model, columns, self.project.partitions.everything()))
        steps.append(partial(latest_column, model, columns))
        if profile.delete_when:
            steps.append(partial(_bind_delete_when, session, model, columns))
        for step in steps:
            with self.report.findings.collecting():
                step()

    def _test(self, check: Check) -> None:
        if isinstance(check, SqlCheck):
            with self._session(check) as session:
                self._bind(session, check, incremental=False)
        elif isinstance(check, ColumnCheck) and check.parent:
            named_column(check.parent_column, self._shape(check.parent).columns, "references", check.place)
        else:
            self._shape(check.model)
        if isinstance(check, ColumnCheck) and check.where:
            self._bind_where(check)

    def _bind_where(self, check: ColumnCheck) -> None:
        with self._session(check) as session:
            with self._stand_ins(session, check, {check.model: self._shape(check.model)}) as references:
                try:
                    session.column_names(picked_rows(references[check.model], check))
                except DatabaseError as error:
                    if _MISSING_TABLE.search(str(error)) or self._may_exist_later(session, check, str(error)):
                        raise _Unchecked(str(error).splitlines()[0]) from None
                    raise mistake(check.place, f"'where' cannot run: {error}") from None

    def _shape(self, name: str) -> _Shape:
        if name not in self.shapes:
            raise _Unchecked(f"the columns of {name} are not known")
        return self.shapes[name]

    def _take_stored_shape(self, model: Model) -> None:
        if model.connection in self.reachable:
            with self.run.session(model.connection, self.notify) as session:
                if session.kind(relation := self.project.resolver.relation(model)):
                    self.shapes[model.name] = _Shape(session.backend.dialect, session.columns(relation))

    def _take_python_shape(self, model: Model) -> None:
        """Go by its last build, or else by `columns` if each of those has a type."""
        if not model.in_database and home_connection(self.project, model) in self.reachable:
            with suppress(TealError), PythonResult(self.run, model, self.notify).open() as saved:
                if saved and saved.is_frame:
                    with self.memory.scanning(saved.reader) as rows:
                        self.shapes[model.name] = _Shape("duckdb", self.memory.columns(rows))
        listed = model.profile.columns
        if model.name in self.shapes or (listed and all(column.type for column in listed)):
            self._take_declared_shape(model, self.shapes.get(model.name) or _Shape("duckdb", []))

    def _take_declared_shape(self, model: Model, known: _Shape) -> None:
        columns, dialect = {column.name: column for column in known.columns}, known.dialect
        is_reachable = model.connection in self.reachable
        with self.run.session(model.connection, self.notify) if is_reachable else nullcontext(self.memory) as session:
            for column in (one for one in model.profile.columns if one.type):
                name = (find_column(column.name, known.columns) or column).name
                try:
                    columns[name] = Column(name, declared_type(session, column))
                except ProjectError:
                    if self.project.connections[model.connection].backend.dialect == session.backend.dialect:
                        raise
                    raise _Unchecked(f"the type {column.type} needs the connection '{model.connection}'") from None
                dialect = dialect if dialect == session.backend.dialect else ""
        added = [one for one in _validity(self.memory, model) if one.name not in columns]
        self.shapes[model.name] = _Shape(dialect, [*columns.values(), *added])

    @contextmanager
    def _session(self, node: Model | Check) -> Iterator[Session]:
        if node.connection in self.reachable:
            with self.run.session(node.connection, self.notify) as session:
                if not (session.backend.transactional_ddl or self._reads_current_tables(session, node)):
                    raise _Unchecked("its database cannot hold stand-ins without writing")
                yield session
        elif self.project.connections[node.connection].type_name == "duckdb":
            yield self.memory
        else:
            raise _Unchecked(f"it needs the connection '{node.connection}'{'' if self.connect else ' (--connections)'}")

    def _bind(self, session: Session, node: SqlModel | SqlCheck, *, incremental: bool) -> list[Column]:
        own = node.name if isinstance(node, Model) else node.model
        stood_in = node.reads if session.backend.transactional_ddl else ()
        shapes = {name: self._shape(name) for name in stood_in} | (
            {own: self.shapes[own]} if own in self.shapes else {}
        )
        if session is self.memory:
            # There a stand-in has its model's own name, so it also serves SQL that has no Ref.
            waits_for = node.upstreams if isinstance(node, Model) else node.waits_for
            named = stored_beside(self.project, node, waits_for)
            shapes |= {name: self.shapes[name] for name in named if name in self.shapes}
        if "Input" in node.template.names and self.run.task.input is None:
            raise _Unchecked("it needs --input-data")
        if session is self.memory and any("://" in source.name for source in external_sources(self.project, node)):
            raise _Unchecked("it reads a remote file")
        fields = (
            ", ".join(session.backend.spell_stored(one.name) for one in shapes[own].columns) if own in shapes else "*"
        )
        with self._stand_ins(session, node, shapes) as references:
            rendered = render(
                self.project,
                node,
                self.run.task,
                references=references,
                is_incremental=lambda: incremental,
                model_fields=lambda: fields,
            )
            self._bound = rendered.text
            with rendered.locating(query := rendered.query()):
                try:
                    if isinstance(node, Check):
                        return [Column(name, SqlType(Family.NULL)) for name in session.column_names(query.text)]
                    return session.describe(query.text)
                except DatabaseError as error:
                    if self._may_exist_later(session, node, str(error)):
                        raise _Unchecked(str(error).splitlines()[0]) from None
                    raise

    def _may_exist_later(self, session: Session, node: Model | Check, error: str) -> bool:
        """Tell whether an error is about something that only a run, or the real database, would have."""
        scripts = any(model.may_write_anywhere for model in self.project.models.values())
        config, blind = self.project.connections[node.connection].config, session is self.memory
        if error.startswith(_UNREADABLE) or not session.backend.transactional_ddl:
            return True
        if _MISSING_TABLE.search(error):
            tables = any(source.kind == "table" for source in external_sources(self.project, node))
            loaded_first = scripts or (isinstance(node, Model) and bool(node.profile.asset_deps))
            return not tables or loaded_first or (blind and (not self.connect or bool(config.init_sql)))
        set_up = config.init_sql or getattr(config, "extensions", ())
        return error.startswith("Catalog Error") and bool(scripts or (blind and set_up))

    @contextmanager
    def _stand_ins(
        self, session: Session, node: Model | Check, shapes: Mapping[str, _Shape]
    ) -> Iterator[dict[str, str]]:
        """Make empty tables in a transaction that is never committed; give what Ref should print for them."""
        if not session.backend.transactional_ddl:
            yield {}
            return
        references, copied = {}, handovers(self.project, node)
        session.begin()
        try:
            for name, shape in shapes.items():
                model = self.project.models[name]
                table = session.backend.relation(
                    model.stage if session is self.memory else f"_teal_{model.stage}", model.table
                )
                same = shape.dialect == session.backend.dialect
                columns = ", ".join(_definition(session, column, same) for column in shape.columns)
                session.execute(f"CREATE SCHEMA IF NOT EXISTS {session.quote(table.schema or '')}")
                session.execute(f"CREATE TABLE {session.sql(table)} ({columns})")
                stand_in: Relation = (
                    session.stage(f"SELECT * FROM {session.sql(table)}", self.project.resolver.copy_name(model))[0]
                    if name in copied
                    else table
                )
                references[name] = session.backend.spell_relation(stand_in)
            yield references
        finally:
            session.rollback()


def _validity(session: Session, model: Model) -> list[Column]:
    moment = SqlType(Family.TIMESTAMPTZ, 6)
    moment = replace(moment, name=session.type_name(moment) or "")
    return [Column(name, moment) for name in (VALID_FROM, VALID_TO) if model.profile.strategy == "scd2"]


def _bind_delete_when(session: Session, model: Model, columns: list[Column]) -> None:
    nulls = ", ".join(f"{session.cast('NULL', one.type.name)} AS {session.quote(one.name)}" for one in columns)
    check_delete_when(session, model, f"SELECT {nulls}")


def _definition(session: Session, column: Column, same_dialect: bool) -> str:
    if same_dialect:
        return f"{session.quote(column.name)} {column.type.name}"
    # A number with no precision gets its scale only from its values.
    kind = session.type_name(column.type) or session.type_name(SqlType(Family.DECIMAL, PORTABLE_DIGITS, 9))
    return f"{session.backend.spell(column.name)} {kind}"
