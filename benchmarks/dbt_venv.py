"""dagster-dbt's own virtual environment: dbt's dependencies stay out of ours."""

import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.process import execute
from benchmarks.report import progress

PEER = (
    "dagster-dbt==0.29.27",
    "dbt-core==1.12.8",
    "dbt-duckdb==1.12.0",
    "dbt-postgres==1.11.0",
    "dagster-postgres==0.29.27",
)
# Its source distribution downloads a file while it builds, so take a release that has wheels.
_PARSER, _PARSER_VERSION = "dbt-core-experimental-parser", "2.0.0a4"


def ensure_dbt_venv(venv: Path) -> Path:
    """Install what is missing, and return the folder that holds `dbt` and `dagster`."""
    venv = venv.expanduser().absolute()
    scripts, stamp, overrides = venv / "bin", venv / "installed.txt", venv / "overrides.txt"
    # The same DuckDB as ours, so that the queries cost the same. dagster-dbt fixes its own Dagster release.
    requirements = [*PEER, f"duckdb=={version('duckdb')}"]
    if stamp.exists() and stamp.read_text().splitlines() == requirements:
        return scripts

    progress(f"Installing dagster-dbt in {venv}")
    python = scripts / "python"
    execute([sys.executable, "-m", "venv", venv])
    execute([python, "-m", "pip", "install", "uv"])
    overrides.write_text(f"{_PARSER}=={_PARSER_VERSION}\n")
    # Without bytecode, the peer's first run would be charged for compiling it.
    flags = ["--compile-bytecode", "--only-binary", _PARSER, "--override", overrides.name]
    execute([scripts / "uv", "pip", "install", "--python", python, *flags, *requirements], cwd=venv)
    stamp.write_text("\n".join(requirements))
    return scripts
