"""A merge with `latest_by` or `delete_when`: each new row is a change to its key."""

from __future__ import annotations

from collections.abc import Sequence

from teal_dagster.backends.draft import Draft
from teal_dagster.backends.session import Session, subquery
from teal_dagster.backends.types import Column, Family
from teal_dagster.engine.columns import named_column
from teal_dagster.engine.materialize.indexes import Indexes
from teal_dagster.engine.materialize.strategies import Append, Merge
from teal_dagster.engine.materialize.tombstones import Tombstones
from teal_dagster.engine.schema_changes import Batch
from teal_dagster.errors import DatabaseError
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import Model

_DELETES = "_teal_deletes"
# These have no equality, or one that a collation bends.
_COMPARED_AS_TEXT = (Family.TEXT, Family.JSON, Family.LIST, Family.NESTED, Family.OTHER)


class ChangeFeed(Merge):
    def __init__(self, draft: Draft, model: Model, indexes: Indexes, tombstones: Tombstones) -> None:
        super().__init__(draft, model, indexes)
        self.tombstones = tombstones

    def _replace(self, query: str) -> int:
        batch = Batch.of(self.session, query)
        batch.staged()
        kept, _ = self._changes(batch, is_stored=False)
        return Append._replace(self, kept.query)

    def next(self, batch: Batch) -> int:
        keys = self._named("primary_key_fields", batch.columns)
        batch.staged()
        self._reshape(batch, self._stored())
        kept, deleted = self._changes(batch, is_stored=True)
        removed = self.draft.delete_keys(keys, deleted.query) if deleted.count() else 0
        if kept.count():
            self.draft.merge(batch.columns, keys, kept.query)
        return removed + kept.count()

    def _changes(self, batch: Batch, *, is_stored: bool) -> tuple[Batch, Batch]:
        """Return the rows to store and the keys to delete, one for each key, and write the tombstones."""
        session, keys = self.session, self._named("primary_key_fields", batch.columns)
        latest = latest_column(self.model, batch.columns)
        if latest:
            self._refuse_nulls(batch, "primary_key_fields", keys)
            self._refuse_nulls(batch, "latest_by", [latest])
        else:
            self._check_keys(subquery(batch.query), batch.columns)
        changes = self._marked(batch)
        if latest:
            changes = self.tombstones.without_older(keys, latest, self._newest(changes, batch.columns, keys, latest))
            if is_stored:
                name = session.quote(latest.name)
                changes = self.draft.unmatched(keys, changes, f"t.{name} > b.{name}")
            changes = f"SELECT * FROM {session.sql(session.stage(changes)[0])}"

        def part(columns: list[Column], deletes: int) -> Batch:
            query = f"SELECT {session.names(columns)} FROM {subquery(changes)} WHERE {_DELETES} = {deletes}"
            return Batch(session, query, columns)

        deleted = part([*keys, latest] if latest else keys, 1)
        if latest and deleted.count():
            self.tombstones.add(deleted)
        return part(batch.columns, 0), deleted

    def _marked(self, batch: Batch) -> str:
        """Return the rows with one more column, which is 1 in those that delete their key."""
        session, profile = self.session, self.model.profile
        if not profile.delete_when:
            return batch.select(f"q.*, 0 AS {_DELETES}")
        check_delete_when(session, self.model, batch.query)
        try:
            table, _ = session.stage(
                batch.select(f"q.*, CASE WHEN ({profile.delete_when}\n) THEN 1 ELSE 0 END AS {_DELETES}")
            )
        except DatabaseError as error:
            raise mistake(profile.at("delete_when"), f"'delete_when' failed: {error}") from None
        return f"SELECT * FROM {session.sql(table)}"

    def _newest(self, marked: str, columns: Sequence[Column], keys: Sequence[Column], latest: Column) -> str:
        """Of equals, a delete is the newer: it often carries the value of the row that it removes."""
        session = self.session
        window = f"OVER (PARTITION BY {self._terms(keys)} ORDER BY {session.quote(latest.name)} DESC, {_DELETES} DESC)"
        ranked = (
            f"SELECT q.*, rank() {window} AS _teal_rank, row_number() {window} AS _teal_nth FROM {subquery(marked)}"
        )
        table, _ = session.stage(f"SELECT * FROM {subquery(ranked, 'r')} WHERE _teal_rank = 1")
        if session.has_rows(table, "_teal_nth > 1"):
            differing = " OR ".join(map(self._differs, columns))
            if lines := self._keys_having(f"{session.sql(table)} WHERE {_DELETES} = 0", keys, differing):
                message = (
                    f"Different rows of one key share the greatest '{latest.name}', so nothing was written. Give "
                    "'latest_by' a column that tells which is newer, or pick one in the query:"
                )
                raise mistake(self.model.profile.at("latest_by"), "\n  ".join([message, *lines]))
        return f"SELECT {session.names(columns)}, {_DELETES} FROM {session.sql(table)} WHERE _teal_nth = 1"

    def _differs(self, column: Column) -> str:
        """Test that a group of rows has more than one value in the column, with NULL as a value."""
        session, name = self.session, self.session.quote(column.name)
        value = session.exact_text(name) if column.type.family in _COMPARED_AS_TEXT else session.key_terms(column)[-1]
        return f"count(DISTINCT {value}) > 1 OR count({name}) BETWEEN 1 AND count(*) - 1"


def latest_column(model: Model, columns: Sequence[Column]) -> Column | None:
    name = model.profile.latest_by
    return named_column(name, columns, "latest_by", model.profile.at("latest_by")) if name else None


def check_delete_when(session: Session, model: Model, query: str) -> None:
    """Bind the condition to the query's columns, and read no row."""
    place = model.profile.at("delete_when")
    try:
        found = session.describe(f"SELECT ({model.profile.delete_when}\n) AS _teal_test FROM {subquery(query)}")
    except DatabaseError as error:
        raise mistake(place, f"'delete_when' must be a SQL condition on the query's columns: {error}") from None
    # Some databases have integers for booleans.
    if (kind := found[0].type).family not in (Family.BOOLEAN, Family.INTEGER):
        raise mistake(place, f"'delete_when' must be true or false, such as op = 'D', and it gives {kind.name}.")
