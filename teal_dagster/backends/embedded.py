"""A backend whose database may run inside this process, on a file."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from teal_dagster.backends.base import Backend

if TYPE_CHECKING:
    from teal_dagster.backends.shared_file import SharedFile


class EmbeddedBackend(Backend):
    @abstractmethod
    def find_file(self) -> SharedFile: ...

    @cached_property
    def file(self) -> SharedFile:
        with self.opening():
            return self.find_file()

    @property
    def lock_order(self) -> str:
        return f"file {self.file.path}" if self.locks_a_file else super().lock_order

    def exists(self) -> bool:
        return not (self.locks_a_file and isinstance(self.file.path, Path)) or Path(self.file.path).exists()

    def close(self) -> None:
        if "file" in self.__dict__:
            self.file.let_go(self)
