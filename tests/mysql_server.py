"""A throwaway MariaDB on loopback, or the MySQL that TEAL_TEST_MYSQLD names."""

import getpass
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pymysql
import trustme

PASSWORD = "pass-4711"
_SYSTEM = ("mysql", "information_schema", "performance_schema", "sys")


def mysql_binary():
    return os.environ.get("TEAL_TEST_MYSQLD") or shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")


class MySQLServer:
    def __init__(self, port, *options):
        self.port, self.options = port, options

    def __enter__(self):
        self.home, self.authority = Path(tempfile.mkdtemp()), trustme.CA()
        self.authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(self.home / "server.pem")
        # A server that starts deletes the temporary tables that it finds, so each has its own folder for them.
        common = [
            "--no-defaults",
            f"--datadir={self.home}/data",
            f"--tmpdir={self.home}",
            f"--user={getpass.getuser()}",
        ]
        create = ["mariadb-install-db", *common, "--auth-root-authentication-method=normal", "--skip-test-db"]
        if "TEAL_TEST_MYSQLD" in os.environ:
            create = [mysql_binary(), *common, "--initialize-insecure"]
        subprocess.run(create, check=True, capture_output=True)
        tls = [f"--ssl-{part}={self.home}/server.pem" for part in ("cert", "key")]
        where = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.home}/socket", "--loose-mysqlx=0"]
        self.process = subprocess.Popen(
            [mysql_binary(), *common, *where, *tls, *self.options], stderr=subprocess.DEVNULL
        )
        while not (self.home / "socket").exists():
            assert self.process.poll() is None, "the server did not start"
            time.sleep(0.05)
        self.sql(f"create user teal@'127.0.0.1' identified by '{PASSWORD}'", "grant all on *.* to teal@'127.0.0.1'")
        return self

    def sql(self, *statements):
        with pymysql.connect(unix_socket=str(self.home / "socket"), user="root", autocommit=True) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall())

    def load_time_zone(self, zone):
        loader = ["mariadb-tzinfo-to-sql", f"/usr/share/zoneinfo/{zone}", zone]
        script = subprocess.run(loader, check=True, capture_output=True, text=True).stdout
        if not self.sql(f"select 1 from mysql.time_zone_name where name = '{zone}'"):
            self.sql("use mysql", *re.findall(r"^(?:INSERT INTO|SET @time_zone_id)[^;]*", script, re.MULTILINE))

    def new_database(self):
        """A stage is a database, so the whole server is emptied."""
        drops = [f"drop database `{name}`" for (name,) in self.sql("show databases") if name not in _SYSTEM]
        self.sql(*drops, "create database app")
        return {"host": "127.0.0.1", "port": self.port, "database": "app", "user": "teal", "password": PASSWORD}

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.home)
