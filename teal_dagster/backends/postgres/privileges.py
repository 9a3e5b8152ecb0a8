"""Names the privilege behind a "permission denied", of which the server names only the object."""

from __future__ import annotations

import re
from contextlib import closing, suppress

from teal_dagster.backends.database import Database
from teal_dagster.backends.postgres.link import Link, PermissionDenied
from teal_dagster.errors import DatabaseError, TealError

_DENIED = re.compile(
    r"permission denied for (?:materialized |foreign (?=table))?"
    r"(database|schema|table|view|sequence|function|procedure|type|language) (.+)"
)
_NO_TEMPORARY_TABLES = re.compile(r'permission denied to create temporary tables in database "(.+)"')
_NOT_OWNER = re.compile(r"must be owner of (.+)")
_PRIVILEGE_BY_KIND = {"database": "CREATE", "function": "EXECUTE", "procedure": "EXECUTE"}


def explained(backend: Database, error: PermissionDenied) -> DatabaseError:
    # The error has aborted the session's transaction, so another connection reads the catalog.
    with suppress(TealError), closing(Link(backend)) as link:
        link.set_up()
        if advice := _advice(link, str(error), error.statement):
            return DatabaseError(f"{error}\n{advice}", error.statement, error.line)
    return error


def _advice(link: Link, message: str, statement: str) -> str:
    ((role,),) = link.rows("SELECT quote_ident(current_user)")
    if found := _NOT_OWNER.match(message):
        return f"The role {role} must own the {found[1]}, or be a member of the role that does."
    if found := _NO_TEMPORARY_TABLES.match(message):
        missing = [f"TEMPORARY on database {found[1]}"]
    elif not (found := _DENIED.match(message)):
        return ""
    elif found[1] == "schema":
        missing = _missing_on_schema(link, found[2], statement)
    elif found[1] in ("table", "view"):
        missing = _missing_on_table(link, found[2], statement)
        if not re.search(_name_pattern(found[2]), statement):
            return f"The owner of the view or function that reads {found[2]}, or else {role}, needs SELECT on it."
    else:
        missing = [f"{_PRIVILEGE_BY_KIND.get(found[1], 'USAGE')} on {found[1]} {found[2]}"]
    return f"The role {role} needs {' and '.join(missing)}." if missing else ""


def _name_pattern(name: str) -> str:
    return rf'(?i:(?<!\w)"?{re.escape(name)}"?(?!\w))'


def _missing_on_schema(link: Link, schema: str, statement: str) -> list[str]:
    creates = re.match(rf"(?is)CREATE\s(?:(?!\bAS\b).)*?{_name_pattern(schema)}\.", statement)
    lacking = link.rows(f"""
        SELECT privilege FROM unnest(ARRAY['USAGE', 'CREATE']) AS privilege
        WHERE NOT has_schema_privilege({link.backend.literal(schema)}, privilege)""")
    needed = [privilege for (privilege,) in lacking][: None if creates else 1]
    return [f"{', '.join(needed)} on schema {schema}"] if needed else []


def _missing_on_table(link: Link, table: str, statement: str) -> list[str]:
    """The server gives the table's name without its schema."""
    name = _name_pattern(table)
    lacking = link.rows(f"""
        SELECT nspname::text, format('%I.%I', nspname, relname), ARRAY(
            SELECT privilege FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'TRUNCATE']) AS privilege
            WHERE NOT has_table_privilege(pg_class.oid, privilege))
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE relname = {link.backend.literal(table)} AND relkind IN ('r', 'p', 'v', 'm', 'f')""")
    qualified = [row for row in lacking if re.search(rf"{_name_pattern(row[0])}\.{name}", statement)]
    missing = []
    for schema, spelled, privileges in qualified or lacking:
        target = rf"(?:{_name_pattern(schema)}\.)?{name}(?!\.)"
        writes = re.findall(rf"(?i)\b(INSERT|UPDATE|DELETE|TRUNCATE)\s+(?:(?:INTO|FROM|TABLE)\s+)?{target}", statement)
        verbs = {verb.upper() for verb in writes}
        if "INSERT" in verbs and re.search(r"(?i)\bDO\s+UPDATE\b", statement):
            verbs.add("UPDATE")
        if needed := [one for one in privileges if one in verbs] or [one for one in privileges if one == "SELECT"]:
            missing.append(f"{', '.join(needed)} on table {spelled}")
    return missing
