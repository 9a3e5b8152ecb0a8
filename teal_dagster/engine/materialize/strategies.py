"""How an incremental model's rows reach its table: append, merge, replace or scd2."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from teal_dagster.backends.draft import Draft
from teal_dagster.backends.session import subquery
from teal_dagster.backends.types import Column, Family, SqlType
from teal_dagster.engine.columns import find_column, named_column
from teal_dagster.engine.materialize.indexes import Indexes
from teal_dagster.engine.schema_changes import Batch, fit
from teal_dagster.errors import TealError
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import VALID_FROM, VALID_TO, Model
from teal_dagster.secrets import mask

if TYPE_CHECKING:
    from teal_dagster.backends.frames import Frame

_SHOWN_KEYS = 10
_TICK = timedelta(microseconds=1)


class Append:
    """Also builds a `table`, which is a first build every time."""

    def __init__(self, draft: Draft, model: Model, indexes: Indexes) -> None:
        self.draft, self.session, self.model, self.indexes = draft, draft.session, model, indexes
        #: Called when the table has its final shape, and none of the new rows.
        self.before_append: Callable[[], None] = lambda: None
        self.clock: Callable[[], datetime] = lambda: datetime.now(UTC)

    def first(self, query: str) -> int:
        """Build the table from nothing; return the rows written."""
        rows = self._replace(query)
        self.create_indexes()
        return rows

    def first_from(self, frame: Frame, columns: Sequence[Column]) -> int:
        """Like `first`, for a `table` whose rows come from elsewhere as they are."""
        rows = self.draft.load_table(frame, columns, self.indexes.own)
        self.create_indexes()
        return rows

    def next(self, batch: Batch) -> int:
        """Add to a table that has rows; return the rows written."""
        self._reshape(batch, self._stored())
        self.before_append()
        return self.draft.append(batch.columns, batch.query)

    def _replace(self, query: str) -> int:
        return self.draft.replace_table(query, self.indexes.own)

    def _stored(self) -> list[Column]:
        return self.session.columns(self.draft.relation)

    def _reshape(self, batch: Batch, stored: Sequence[Column]) -> None:
        change = fit(self.draft, self.model, batch, stored)
        outdated = self.indexes.outdated()
        if change.added or change.retyped or outdated:
            # The query may read the table itself, as it stood.
            batch.staged()
            self.draft.alter(change.added, change.retyped, outdated)
        self.create_indexes()
        if keys := self._named("primary_key_fields", batch.columns):
            self.draft.prepare_keys(keys, self.indexes.own)

    def create_indexes(self) -> None:
        if self.indexes.wanted:
            self.indexes.create_missing(self._stored())

    def _named(self, key: str, columns: Sequence[Column]) -> list[Column]:
        profile = self.model.profile
        return [named_column(name, columns, key, profile.at(key, name)) for name in getattr(profile, key)]

    def _terms(self, keys: Sequence[Column]) -> str:
        return ", ".join(term for key in keys for term in self.session.key_terms(key))

    def _refuse_nulls(self, batch: Batch, key: str, columns: Sequence[Column]) -> None:
        for column in columns:
            if count := self.session.value(
                f"{batch.select('count(*)')} WHERE {self.session.quote(column.name)} IS NULL"
            ):
                raise mistake(
                    self.model.profile.at(key),
                    f"'{key}' names '{column.name}', which is NULL in {count:,} of the new rows, so nothing was "
                    "written. Filter them out, or give them a value.",
                )


class Replace(Append):
    """The new rows take the place of all stored rows with the same `replace_by`."""

    def _replace(self, query: str) -> int:
        rows = super()._replace(query)
        self._group_columns(Batch(self.session, f"SELECT * FROM {self.draft.sql}", self._stored()))
        return rows

    def next(self, batch: Batch) -> int:
        batch.staged()
        keys = self._group_columns(batch)
        self._reshape(batch, self._stored())
        if not batch.count():
            return 0
        self.draft.prepare_keys(keys, self.indexes.own)
        self.draft.delete_keys(keys, f"{batch.select(self.session.names(keys))} GROUP BY {self._terms(keys)}")
        return self.draft.append(batch.columns, batch.query)

    def _group_columns(self, batch: Batch) -> list[Column]:
        keys = self._named("replace_by", batch.columns)
        self._refuse_nulls(batch, "replace_by", keys)
        return keys


class Merge(Append):
    def _replace(self, query: str) -> int:
        rows = super()._replace(query)
        self._check_keys(self.draft.sql, self._stored())
        return rows

    def next(self, batch: Batch) -> int:
        keys = self._check_keys(self.session.sql(batch.staged()), batch.columns)
        self._reshape(batch, self._stored())
        self.draft.merge(batch.columns, keys, batch.query)
        return batch.count()

    def _check_keys(self, table: str, columns: Sequence[Column], rows: str = "The new rows") -> list[Column]:
        """A database would pick one of two rows with the same key in silence, and match NULL with nothing."""
        keys = self._named("primary_key_fields", columns)
        nulls = " OR ".join(f"{self.session.quote(key.name)} IS NULL" for key in keys)
        if lines := self._keys_having(table, keys, f"count(*) > 1 OR {nulls}"):
            message = f"{rows} have NULL or repeated 'primary_key_fields', so nothing was written:"
            raise mistake(self.model.profile.at("primary_key_fields"), "\n  ".join([message, *lines]))
        return keys

    def _keys_having(self, table: str, keys: Sequence[Column], condition: str) -> list[str]:
        """Describe the first keys whose rows, as a group, meet the condition."""
        session = self.session
        texts = ", ".join(session.as_text(session.quote(key.name)) for key in keys)
        bad = session.rows(
            f"SELECT {texts}, count(*) FROM {table} GROUP BY {self._terms(keys)} HAVING {condition} "
            f"ORDER BY {session.names(keys)} LIMIT {_SHOWN_KEYS}"
        )
        return [
            ", ".join(
                f"{key.name} = {'NULL' if cell is None else mask(cell)}" for key, cell in zip(keys, cells, strict=True)
            )
            + f" ({count:,} row{'s' * (count != 1)})"
            for *cells, count in bad
        ]


class Scd2(Merge):
    def _replace(self, query: str) -> int:
        self._check_columns(self.session.describe(query))
        return super()._replace(self._as_first_versions(query, self.clock()))

    def next(self, batch: Batch) -> int:
        session = self.session
        ignored = self._check_columns(batch.columns)
        keys = self._check_keys(session.sql(batch.staged()), batch.columns)
        validity = self._validity()
        if not batch.count() and session.has_rows(self.draft.relation, f"{VALID_TO} IS NULL"):
            raise TealError("The query returned no rows. For scd2 that would close every row, so nothing was written.")
        self._reshape(batch, [column for column in self._stored() if column not in validity])
        now = self._now(validity[0].type)
        compared = [column for column in self._stored() if column not in validity]
        skipped = {session.column_key(column.name) for column in (*keys, *ignored)}
        unchanged = [session.same("b", "t", one) for one in compared if session.column_key(one.name) not in skipped]
        is_open = f"t.{VALID_TO} IS NULL"
        closed = self.draft.update_unmatched(
            f"{VALID_TO} = {now}", is_open, keys, batch.query, " AND ".join(unchanged) or "1 = 1"
        )
        current = f"SELECT 1 FROM {self.draft.sql} AS t WHERE {self.draft.same_key(keys)} AND {is_open}"
        versions = f"SELECT b.*, {now} FROM {subquery(batch.query, 'b')} WHERE NOT EXISTS ({current})"
        return closed + self.draft.append([*batch.columns, validity[0]], versions)

    def _check_columns(self, columns: Sequence[Column]) -> list[Column]:
        """Return the columns whose changes are ignored."""
        for name in (VALID_FROM, VALID_TO):
            if find_column(name, columns):
                why = f"'strategy: scd2' adds the column '{name}' itself. Rename the query's."
                raise mistake(self.model.profile.at("strategy"), why)
        return self._named("ignore_changes", columns)

    def _as_first_versions(self, query: str, moment: datetime) -> str:
        kind = SqlType(Family.TIMESTAMPTZ, 6)
        start, end = self.session.moment(moment, kind), self.session.cast("NULL", self.session.type_name(kind) or "")
        return f"SELECT q.*, {start} AS {VALID_FROM}, {end} AS {VALID_TO} FROM {subquery(query)}"

    def _validity(self) -> list[Column]:
        """Return the two columns. The rows of a table that has neither become the first versions."""
        stored = self._stored()
        if not any(find_column(name, stored) for name in (VALID_FROM, VALID_TO)):
            self._check_keys(self.draft.sql, stored, "The stored rows")
            Append._replace(self, self._as_first_versions(f"SELECT * FROM {self.draft.sql}", self.clock()))
            stored = self._stored()
        found = [column for name in (VALID_FROM, VALID_TO) if (column := find_column(name, stored))]
        if [(one.type.family in (Family.TIMESTAMP, Family.TIMESTAMPTZ), one.type.size) for one in found] != [
            (True, 6)
        ] * 2:
            raise TealError(
                f"For scd2 the stored table needs {VALID_FROM} and {VALID_TO} as timestamps in microseconds."
            )
        return found

    def _now(self, kind: SqlType) -> str:
        """Return a moment after every stored one, even if the clock was set back."""
        session, now = self.session, self.clock()
        last = f"coalesce({VALID_TO}, {VALID_FROM})"
        later = f"FROM {self.draft.sql} WHERE {last} >= {session.moment(now, kind)} ORDER BY {last} DESC LIMIT 1"
        for (text,) in session.rows(f"SELECT {session.as_text(last)} {later}"):
            now = datetime.fromisoformat(text) + _TICK
        return session.moment(now, kind)


STRATEGIES = {"append": Append, "merge": Merge, "replace": Replace, "scd2": Scd2}
