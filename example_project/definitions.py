"""The example as a Dagster code location."""

from pathlib import Path

from teal_dagster import teal_definitions

defs = teal_definitions(Path(__file__).parent)
