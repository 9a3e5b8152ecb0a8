"""A throwaway PostgreSQL on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import trustme

PASSWORD = "it's a \\ pass-4711"
_ACCESS = """
hostssl all certified 127.0.0.1/32 cert
host all teal,reader 127.0.0.1/32 password
host all postgres 127.0.0.1/32 trust
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def server_binaries():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).parent


def connect(port, database, user="teal"):
    return psycopg.connect(host="127.0.0.1", port=port, dbname=database, user=user, password=PASSWORD, autocommit=True)


class Cluster:
    def __enter__(self):
        self.home, self.port, self.numbers = Path(tempfile.mkdtemp()), free_port(), itertools.count()
        self.authority = trustme.CA()
        # The server refuses to run as root.
        self.owner = "nobody" if os.geteuid() == 0 else None
        self.authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(self.home / "server.pem")
        self.authority.cert_pem.write_to_path(self.home / "root.pem")
        (self.home / "server.pem").chmod(0o600)
        (self.home / "access").write_text(_ACCESS)
        if self.owner:
            for path in (self.home, *self.home.iterdir()):
                shutil.chown(path, self.owner)
        self._tool("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale", "C", "--no-sync")
        self.start()
        with connect(self.port, "postgres", "postgres") as admin:
            admin.execute(
                f"create user teal password $${PASSWORD}$$; create user certified superuser; create role readers"
            )
        return self

    def _tool(self, name, *args):
        command = [server_binaries() / name, "-D", self.home / "data", *args]
        subprocess.run(command, user=self.owner, cwd=self.home, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        files = {
            "hba_file": "access",
            "ssl_ca_file": "root.pem",
            "ssl_cert_file": "server.pem",
            "ssl_key_file": "server.pem",
        }
        settings = {
            "fsync": "off",
            "ssl": "on",
            "timezone": "UTC",
            **{key: self.home / file for key, file in files.items()},
        }
        options = f"-h 127.0.0.1 -p {self.port} -k {self.home} " + " ".join(
            f"-c {key}={value}" for key, value in settings.items()
        )
        self._tool("pg_ctl", "-o", options, "-l", self.home / "log", "-w", "start")

    def stop(self):
        self._tool("pg_ctl", "-m", "immediate", "-w", "stop")

    def new_database(self):
        name = f"db_{next(self.numbers)}"
        with connect(self.port, "postgres", "postgres") as admin:
            admin.execute(f"create database {name} owner teal")
        return {"host": "127.0.0.1", "port": self.port, "database": name, "user": "teal", "password": PASSWORD}

    def drop_database(self, name):
        with connect(self.port, "postgres", "postgres") as admin:
            admin.execute(f"drop database if exists {name} with (force)")

    def reader(self, config):
        """Return the config with a role that has no rights yet."""
        with connect(self.port, "postgres", "postgres") as admin:
            if not admin.execute("select 1 from pg_roles where rolname = 'reader'").fetchall():
                admin.execute(f"create role reader login password $${PASSWORD}$$")
        return {**config, "user": "reader"}

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.home)
