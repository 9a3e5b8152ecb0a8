"""A small Teal project, run one model at a time through the real command."""

import compileall
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

import teal_dagster
from benchmarks import BenchmarkError
from benchmarks.database import Configured
from benchmarks.generator import teal
from benchmarks.generator.layout import sql_path, write_files
from benchmarks.process import execute, reported, with_peak

OURS = "teal-dagster"


def our_command(*arguments: str) -> list[str]:
    # An editable install has no bytecode yet, and a peer's has.
    compileall.compile_dir(Path(teal_dagster.__file__).parent, quiet=1)
    return [sys.executable, "-m", "teal_dagster", *arguments]


@dataclass(frozen=True)
class SqlModel:
    name: str
    database: Configured
    query: str
    profile: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Build:
    seconds: float  # the model's own, without the command's start
    peak_mb: float  # of the whole process


class Project:
    def __init__(self, folder: Path, models: Sequence[SqlModel]) -> None:
        self.folder = folder
        databases = {model.database.type_name: model.database for model in models}
        connections = [{"name": name, "type": name, "config": one.config()} for name, one in databases.items()]
        stages = [{"name": stage} for stage in dict.fromkeys(model.name.partition(".")[0] for model in models)]
        profile = {"name": "bench", "connection": next(iter(databases)), "models": {"stages": stages}}
        files = [
            ("config.yaml", yaml.safe_dump({"connections": connections})),
            ("profile.yaml", yaml.safe_dump(profile)),
        ]
        for model in models:
            header = yaml.safe_dump({"connection": model.database.type_name, **model.profile})
            text = teal.header(header) + model.query
            files.append((sql_path("assets/models", model.name), text))
        write_files(folder, files)

    def build(self, model: str) -> Build:
        command = our_command("run", "--select", model, "--log-output", "json")
        output = execute(with_peak(command), self.folder)
        *events, usage = reported(output)
        for event in events:
            if event.get("model") == model and event.get("status") == "ok":
                return Build(event["seconds"], usage["peak_bytes"] / 1e6)
        raise BenchmarkError(f"{OURS} did not report that it built {model}:\n{output}")
