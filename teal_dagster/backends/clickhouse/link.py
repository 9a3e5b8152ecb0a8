"""One clickhouse-connect client, which is one session."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any

import clickhouse_connect
from clickhouse_connect.driver.exceptions import ClickHouseError

from teal_dagster.backends.base import Backend
from teal_dagster.backends.embedded import EmbeddedBackend
from teal_dagster.backends.shared_file import SharedFile
from teal_dagster.backends.statements import init_statements
from teal_dagster.errors import DatabaseError, TealError

# Without these a NULL can turn into 0, and a statement can return before its work is done.
_SETTINGS = (
    "SET insert_null_as_default = 0, input_format_null_as_default = 0, cast_keep_nullable = 1, mutations_sync = 2,"
    " alter_sync = 2, async_insert = 0, insert_deduplicate = 0, date_time_overflow_behavior = 'throw',"
    " output_format_json_quote_64bit_integers = 0, database_atomic_wait_for_drop_and_detach_synchronously = 1"
)
_LINE = re.compile(r"\(line (\d+), col \d+\)")
# What follows these repeats the statement.
_NOISE = re.compile(r"\A.*?DB::Exception: |[.:]? In scope .*|(?<=\)): .*Expected one of.*", re.DOTALL)
_DAY = 86_400
#: Each INSERT makes a part on disk, so a few large ones are best.
INSERT_BYTES = 32 << 20


class EmbeddedEngine(SharedFile):
    """The engine lives for as long as any client is open."""

    def connect(self, backend: Backend, notify: Callable[[str], None]) -> AbstractContextManager[Any]:
        return closing(_client(interface="chdb", path=str(self.path)))


def _client(**options: Any) -> Any:
    try:
        return clickhouse_connect.get_client(**options)
    except (ClickHouseError, ImportError) as error:
        raise TealError(_NOISE.sub("", str(error))) from None


class Link:
    def __init__(self, backend: EmbeddedBackend) -> None:
        self.backend, self.mark = backend, uuid.uuid4().hex
        self.client = self.new_client()

    def new_client(self) -> Any:
        config, root = self.backend.config, self.backend.root
        if config.is_embedded:
            return _client(interface="chdb", path=str(self.backend.file.path))
        files = {"ca_cert": "db_root_cert", "client_cert": "db_cert", "client_cert_key": "db_key"}
        tls = {option: path for option, key in files.items() if (path := config.file(key, root))}
        mode = config.ssl_mode() or ("verify-full" if tls else "disable")
        secure, password = mode != "disable", config.setting("password")
        return _client(
            host=config.setting("host", required=True),
            port=config.number("port", 8443 if secure else config.default_port),
            username=config.setting("user") or "default",
            password=password,
            database=config.setting("database") or "__default__",
            secure=secure,
            verify=mode != "require" or "ca_cert" in tls,
            # By default a client certificate takes the place of the password.
            tls_mode="strict" if password else None,
            send_receive_timeout=_DAY,
            # A statement that is sent again could insert twice.
            query_retries=0,
            settings={"session_timeout": 3600, "wait_end_of_query": 1},
            **(tls if secure else {}),
        )

    def set_up(self) -> None:
        self.execute(f"{_SETTINGS}, log_comment = '{self.mark}'")
        if self.backend.config.is_embedded:
            # Its memory is ours, and by default each thread gathers 256 MB before it writes.
            self.execute(f"SET min_insert_block_size_bytes = {INSERT_BYTES}")
        for statement in init_statements(self.backend):
            self.execute(statement.text)

    def reset(self) -> bool:
        return False

    def close(self) -> None:
        self.client.close()

    def cancel(self) -> None:
        with suppress(TealError, ClickHouseError), closing(self.new_client()) as other:
            other.command(f"KILL QUERY WHERE Settings['log_comment'] = '{self.mark}'")

    @contextmanager
    def running(self, sql: str) -> Iterator[Any]:
        try:
            yield self.client
        except ClickHouseError as error:
            self.backend.raise_if_cancelled()
            line = _LINE.search(str(error))
            raise DatabaseError(_NOISE.sub("", str(error)), sql, int(line[1]) if line else 0) from None

    def execute(self, sql: str) -> None:
        with self.running(sql) as client:
            client.command(f"{sql}\n")

    def rows(self, query: str, client: Any = None) -> list[tuple[Any, ...]]:
        with self.running(query):
            lines = (client or self.client).raw_query(query, fmt="JSONCompactEachRow").splitlines()
        return [tuple(json.loads(line.decode(errors="replace"))) for line in lines]
