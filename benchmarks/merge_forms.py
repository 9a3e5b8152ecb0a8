"""The ways to write a merge by hand. Each runs on DuckDB and on PostgreSQL."""

from benchmarks.generator.mixed import KEY, VALUES

_SAME_KEY = " and ".join(f"t.{name} = c.{name}" for name in KEY)


def hand_written(target: str, changes: str) -> dict[str, list[str]]:
    def assign(source: str) -> str:
        return ", ".join(f"{name} = {source}.{name}" for name in VALUES)

    insert = f"insert into {target} select * from {changes} as c"
    new_row = ", ".join(f"c.{name}" for name in KEY | VALUES)
    return {
        "MERGE": [
            f"merge into {target} as t using {changes} as c on {_SAME_KEY} "
            f"when matched then update set {assign('c')} when not matched then insert values ({new_row})"
        ],
        "INSERT ON CONFLICT": [f"{insert} on conflict ({', '.join(KEY)}) do update set {assign('excluded')}"],
        "DELETE, INSERT": [f"delete from {target} as t using {changes} as c where {_SAME_KEY}", insert],
        "UPDATE, INSERT": [
            f"update {target} as t set {assign('c')} from {changes} as c where {_SAME_KEY}",
            f"{insert} where not exists (select 1 from {target} as t where {_SAME_KEY})",
        ],
    }


def merged_rows(base: str, changes: str) -> str:
    """What every form must leave, as a query that changes nothing."""
    untouched = f"select * from {base} as t where not exists (select 1 from {changes} as c where {_SAME_KEY})"
    return f"{untouched} union all select * from {changes}"
