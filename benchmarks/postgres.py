"""The tests' throwaway PostgreSQL, but as a user would have it: durable, and without TLS."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import BenchmarkError
from benchmarks.database import Database, support_module
from benchmarks.process import execute

# Only a superuser may ask for a checkpoint. The cluster lets this one in without a password.
_ADMIN = "postgres"


@dataclass(frozen=True)
class Postgres(Database):
    address: dict[str, Any]
    binaries: Path

    name = "PostgreSQL"
    type_name = "postgres"
    fingerprint_query = """
        select
            (
                select string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' order by attnum)
                from pg_attribute where attrelid = '{0}'::regclass and attnum > 0 and not attisdropped
            ),
            count(*),
            sum(hashtextextended(t::text, 0))
        from {0} as t
    """
    upkeep = ("reset role", "vacuum analyze", "checkpoint")

    def config(self) -> dict[str, object]:
        return self.address

    @property
    def url(self) -> str:
        return "postgresql://{}@{host}:{port}/{database}".format(_ADMIN, **self.address)

    @contextmanager
    def connect(self) -> Iterator[Any]:
        import psycopg

        try:
            with psycopg.connect(self.url, autocommit=True) as connection:
                # What is made here must belong to the user that teal-dagster connects as.
                connection.execute(f"set role {self.address['user']}")
                yield connection
        except psycopg.Error as error:
            raise BenchmarkError(f"{self.name}: {error}") from None

    def sibling(self, name: str) -> "Postgres":
        """Another database of this server, which `renew` creates."""
        return replace(self, address={**self.address, "database": name})

    def renew(self) -> None:
        """Start this database from nothing."""
        with self.sibling("postgres").connect() as connection:
            connection.execute("reset role")
            connection.execute("drop database if exists {database} with (force)".format(**self.address))
            connection.execute("create database {database} owner {user}".format(**self.address))

    def psql(self, command: str, cwd: Path) -> None:
        execute([self.binaries / "psql", "--no-psqlrc", "--dbname", self.url, "--command", command], cwd)

    def version(self) -> str:
        with self.connect() as connection:
            return f"{self.name} {connection.execute('show server_version').fetchone()[0].split()[0]}"


@contextmanager
def throwaway_postgres() -> Iterator[Postgres]:
    support = support_module("cluster")
    if not (binaries := support.server_binaries()):
        raise BenchmarkError(
            "PostgreSQL's server is missing: install it, for example with `apt-get install postgresql`"
        )

    class DurableCluster(support.Cluster):  # type: ignore[name-defined, misc]
        def start(self) -> None:
            options = f"-h 127.0.0.1 -p {self.port} -k {self.home} -c hba_file={self.home / 'access'}"
            self._tool("pg_ctl", "-o", options, "-l", self.home / "log", "-w", "start")

    with DurableCluster() as cluster:
        # Only the server's tools may be linked into PATH; psql is beside the real ones.
        yield Postgres(cluster.new_database(), (binaries / "initdb").resolve().parent)
