"""One seeded graph of models, written for each tool: `teal`, `dbt` and `plain_sql` all give the same relations."""

from benchmarks.generator.dag import Model, build_dag
from benchmarks.generator.layout import DATABASE, write_files

__all__ = ["DATABASE", "Model", "build_dag", "write_files"]
