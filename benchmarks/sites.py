"""Where a tool works: its folder, its warehouse and Dagster's history."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks.database import Database, DuckDB
from benchmarks.generator import DATABASE, write_files
from benchmarks.postgres import Postgres
from benchmarks.process import execute

HISTORIES = {"own": "our SQLite", "sqlite": "stock SQLite", "postgres": "dagster-postgres"}
WAREHOUSES = {"duckdb": DuckDB.name, "postgres": Postgres.name}


@dataclass(frozen=True)
class Site:
    folder: Path  # its name also names the site's databases on the server
    history: str = "sqlite"
    warehouse: str = "duckdb"
    server: Postgres | None = None

    @property
    def home(self) -> Path:
        return self.folder / "dagster_home"

    @property
    def env(self) -> dict[str, str]:
        return {"DAGSTER_HOME": str(self.home)}

    @property
    def database(self) -> Database:
        return self._on_server("rows") if self.warehouse == "postgres" else DuckDB(self.folder / DATABASE)

    def reset(self) -> None:
        """Make the next run a first build, with no history."""
        self.clear_warehouse()
        for path in (self.home, self.folder / ".teal"):
            shutil.rmtree(path, ignore_errors=True)
        write_files(self.home, [("dagster.yaml", yaml.safe_dump({"telemetry": {"enabled": False}, **self._storage()}))])
        if self.history == "postgres":
            self._on_server("history").renew()
            # A deployment has Dagster's tables already.
            execute([sys.executable, "-c", "import dagster; dagster.DagsterInstance.get()"], self.folder, self.env)

    def clear_warehouse(self) -> None:
        store = (self.folder / DATABASE).parent
        shutil.rmtree(store, ignore_errors=True)
        store.mkdir(parents=True)
        if self.warehouse == "postgres":
            self._on_server("rows").renew()

    def _on_server(self, purpose: str) -> Postgres:
        assert self.server
        return self.server.sibling(f"{self.folder.name}_{purpose}")

    def _storage(self) -> dict[str, object]:
        if self.history == "postgres":
            names = {"host": "hostname", "user": "username", "database": "db_name"}
            address = {names.get(key, key): value for key, value in self._on_server("history").address.items()}
            # dagster-postgres fails on psycopg 3, which SQLAlchemy 2.1 would choose.
            return {"storage": {"postgres": {"postgres_db": {**address, "scheme": "postgresql+psycopg2"}}}}
        if self.history == "own":
            pooled = {"module": "teal_dagster.dagster_ext.event_log", "class": "PooledEventLogStorage"}
            return {"event_log_storage": {**pooled, "config": {"base_dir": str(self.home / "history" / "runs")}}}
        return {}
