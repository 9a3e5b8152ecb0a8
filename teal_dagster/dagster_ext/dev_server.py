"""`dagster dev` for one project, as a child process."""

from __future__ import annotations

import importlib.util
import json
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Self

import yaml

from teal_dagster.dagster_ext.instance import open_instance
from teal_dagster.dagster_ext.names import job_name
from teal_dagster.engine.folders import STATE_FOLDER, home_folder
from teal_dagster.errors import TealError, UsageError
from teal_dagster.loader.files import read_text
from teal_dagster.loader.load import DEFAULT_CONFIG
from teal_dagster.operations.authoring.texts import definitions
from teal_dagster.project.environments import ENV_VARIABLE
from teal_dagster.project.paths import PROFILE
from teal_dagster.project.yaml_text import parse_yaml

_RELOAD = "mutation($name: String!) { reloadRepositoryLocation(repositoryLocationName: $name) { __typename } }"
_SOURCES = (".sql", ".py", ".yaml", ".yml", ".j2", ".jinja")
_QUIET_MS = 300
_SHUTDOWN_SECONDS = 10
#: The advice to use `dg dev` is not for our users.
_NO_ADVICE = "ignore:Function `dev_command` is superseded"
_RECORD = re.compile(rb"[-\d]+ [:\d]+ [-+]\d+ - \S+ - (DEBUG|INFO|WARNING|ERROR) - ")
_COLOURS = re.compile(rb"\x1b\[[\d;]*m")
#: Closing the terminal sends SIGHUP to us, but not to Dagster, which has a session of its own.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class DevServer:
    def __init__(self, root: Path, config_file: str, host: str, port: int, level: int, env: str) -> None:
        self.env = env
        self.root, self.config_file, self.host, self.port, self.level = root, config_file, host, port, level
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        self.location = job_name(self._declared_name() or root.name)

    def _declared_name(self) -> str:
        """Read by itself, since the UI starts even when the project has mistakes."""
        with suppress(TealError):
            return str(parse_yaml(read_text(self.root, PROFILE), PROFILE).get("name") or "")
        return ""

    def __enter__(self) -> Self:
        if not all(map(importlib.util.find_spec, ("dagster_webserver", "watchfiles"))):
            raise UsageError("The UI needs the extra 'ui': in teal-dagster's folder, run `pip install '.[ui]'`.")
        try:
            family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
            socket.create_server((self.host, self.port), family=family).close()
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise UsageError(
                f"Cannot listen on {self.host}, port {self.port}: {why}. Choose another with --port."
            ) from None
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        for stop in STOP_SIGNALS:
            signal.signal(stop, signal.SIG_IGN)
        self._cleanup.close()

    def _start(self) -> None:
        with ExitStack() as stack:
            with open_instance(self.root, env=self.env):
                home = str(home_folder(self.root, env=self.env))
            env = {**os.environ, "DAGSTER_HOME": home, ENV_VARIABLE: self.env, "PYTHONUNBUFFERED": "1"}
            workspace = self._write_workspace(Path(stack.enter_context(TemporaryDirectory())))
            level = logging.getLevelName(self.level).lower()
            command = [sys.executable, "-W", _NO_ADVICE, "-m", "dagster", "dev", "-w", str(workspace)]
            command += ["--host", self.host, "--port", str(self.port)]
            command += ["--log-level", level, "--code-server-log-level", level]
            self.process = subprocess.Popen(
                command,
                env=env,
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            relay = threading.Thread(target=_relay, args=(self.process.stdout, self.level), daemon=True)
            stack.callback(relay.join, 1)
            stack.callback(self._stop)
            relay.start()
            self._cleanup = stack.pop_all()

    def _write_workspace(self, scratch: Path) -> Path:
        """The project's own definitions.py may add assets, but it chooses its own config file."""
        file = self.root / "definitions.py"
        if not file.exists() or self.config_file != DEFAULT_CONFIG:
            file = scratch / "definitions.py"
            file.write_text(definitions(self.config_file, f"Path({str(self.root)!r})"), encoding="utf-8")
        location = {"relative_path": str(file), "location_name": self.location, "working_directory": str(self.root)}
        (scratch / "workspace.yaml").write_text(yaml.safe_dump({"load_from": [{"python_file": location}]}))
        return scratch / "workspace.yaml"

    def changes(self) -> Iterator[None]:
        """Yield after each burst of edits."""
        import watchfiles

        config, usual = (
            (self.root / self.config_file).resolve(),
            watchfiles.DefaultFilter(ignore_paths=[home_folder(self.root), self.root / STATE_FOLDER]),
        )

        def matters(change: watchfiles.Change, path: str) -> bool:
            # Moving a folder reports only the folder.
            folder = Path(path).is_relative_to(self.root / "assets") and not Path(path).suffix
            return Path(path) == config or ((folder or path.lower().endswith(_SOURCES)) and usual(change, path))

        paths = [self.root, *([] if config.is_relative_to(self.root) or not config.exists() else [config])]
        options = {"step": _QUIET_MS, "rust_timeout": 1000}
        first = True
        for edits in watchfiles.watch(*paths, watch_filter=matters, yield_on_timeout=True, **options):  # type: ignore[arg-type]
            self._require_running()
            # An edit may have come before the watch began.
            if edits or (first and self._location_for(None) != self.location):
                yield
            first = False

    def _location_for(self, project_name: str | None) -> str:
        name = project_name or self._declared_name()
        return job_name(name) if name else self.location

    def reload(self, project_name: str | None) -> None:
        """Load the files anew. The name is None while the project has mistakes."""
        if (location := self._location_for(project_name)) != self.location:
            # Dagster keeps runs, cursors and what is stopped by the location's name, which a reload cannot change.
            self._cleanup.close()
            self.location = location
            self._start()
            return
        body = json.dumps({"query": _RELOAD, "variables": {"name": self.location}}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        # The server may still be starting.
        while True:
            self._require_running()
            with suppress(OSError), direct.open(request):
                return
            time.sleep(1)

    def _require_running(self) -> None:
        if self.process.poll() is not None:
            raise TealError(f"Dagster ended with status {self.process.returncode}.")

    def _stop(self) -> None:
        # To the whole group, so that runs are cancelled too. What lingers after that is ended by force.
        try:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.process.pid, signal.SIGINT)
                self.process.wait(_SHUTDOWN_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def _relay(output: IO[bytes], level: int) -> None:
    """Print Dagster's output from a level up.

    Each run prints all its events whatever `--log-level` says, and the instance's `python_log_level` would keep
    messages out of the run's page as well.
    """
    with output:
        for line in output:
            record = _RECORD.match(_COLOURS.sub(b"", line))
            if not record or logging.getLevelNamesMapping()[record[1].decode()] >= level:
                # The terminal may be gone, and Dagster must not block on a full pipe.
                with suppress(OSError):
                    os.write(sys.stderr.fileno(), line)
