"""Tells which steps must run in their project's folder."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from teal_dagster.backends.embedded import EmbeddedBackend
from teal_dagster.engine.metadata.sources import external_sources
from teal_dagster.engine.run import backend_class
from teal_dagster.project.checks import Check
from teal_dagster.project.graph import reach
from teal_dagster.project.model import Model, SqlModel, ViewModel
from teal_dagster.project.project import Project

_OPENS_FILES = re.compile(
    r"\b(read_\w+|\w+_(scan|read|metadata)|glob|sniff_csv|file|query\w*)\s*\(|\.(csv|tsv|parquet|n?d?json|xlsx)",
    re.IGNORECASE,
)


def may_open_paths(project: Project, nodes: Iterable[Model | Check]) -> bool:
    """Look at these, and at the views that they read. In doubt, say yes."""

    def views_below(name: str) -> Collection[str]:
        model = project.models[name]
        return model.upstreams if isinstance(model, ViewModel) else ()

    nodes = list(nodes)
    read = {
        name
        for node in nodes
        for name in (node.upstreams if isinstance(node, Model) else (node.model, *node.waits_for))
    }
    below = [project.models[name] for name in reach(read, views_below)]
    if any(project.connections[one.connection].config.init_sql for one in (*nodes, *below)):
        return True
    return any(_opens_paths(project, one) for one in (*nodes, *(one for one in below if isinstance(one, ViewModel))))


def _opens_paths(project: Project, node: Model | Check) -> bool:
    if isinstance(node, Model) and (node.may_write_anywhere or not isinstance(node, SqlModel)):
        return True
    if not issubclass(backend_class(project, node.connection), EmbeddedBackend):
        return False
    texts = (text for template in node.templates for text in (template.text, *template.included.values()))
    # An outside table may be a view on a file.
    return any(map(_OPENS_FILES.search, texts)) or bool(external_sources(project, node))
