"""One seeded graph of models, written for each tool: `teal`, `dbt` and `plain_sql` all give the same relations."""

from benchmarks.generator.dag import SHAPES, Model, build_dag, build_shape
from benchmarks.generator.layout import DATABASE, write_files

__all__ = ["DATABASE", "SHAPES", "Model", "build_dag", "build_shape", "write_files"]
