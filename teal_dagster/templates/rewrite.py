"""Rewrites a parsed skeleton so that it prints pieces and follows pongo2's rules, with the helpers for that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, cast

from jinja2 import nodes, pass_context
from jinja2.runtime import Context, LoopContext
from jinja2.visitor import NodeTransformer

from teal_dagster.templates.functions import WITHOUT_ARGUMENTS
from teal_dagster.templates.operations import compare
from teal_dagster.templates.output import Output, concatenate, pieces_of
from teal_dagster.templates.source import REF_SLOT
from teal_dagster.templates.state import BULK_STEPS, check_size, current
from teal_dagster.templates.syntax import carried_names, helper
from teal_dagster.templates.text import Piece, Refusal, as_text


class Rewriter(NodeTransformer):
    def __init__(self, file: str) -> None:
        self.file = file

    def at(self, name: str, line: int, *args: nodes.Expr) -> nodes.Filter:
        return helper(name, nodes.Const(self.file, lineno=line), nodes.Const(line), *args)

    def visit_Output(self, node: nodes.Output) -> list[nodes.Node]:
        printed: list[nodes.Expr] = []
        for child in node.nodes:
            if isinstance(child, nodes.TemplateData):
                printed += [self.at("text", child.lineno + offset) for offset in range(len(child.data))]
            else:
                printed.append(self.at("print", child.lineno, self.visit(child)))
        return [nodes.Output([child], lineno=child.lineno) for child in printed]

    def visit_FilterBlock(self, node: nodes.FilterBlock) -> list[nodes.Node]:
        block = nodes.AssignBlock(nodes.Name("_filtered", "store"), node.filter, node.body, lineno=node.lineno)
        return [self.visit(block), *self.visit(nodes.Output([nodes.Name("_filtered", "load", lineno=node.lineno)]))]

    def visit_Name(self, node: nodes.Name) -> nodes.Expr:
        if node.name == REF_SLOT and node.ctx == "load":
            return self.at("slot", node.lineno)
        return nodes.Call(node, [], [], None, None, lineno=node.lineno) if node.name in WITHOUT_ARGUMENTS else node

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        is_complete = isinstance(node.node, nodes.Name) and node.node.name in WITHOUT_ARGUMENTS
        return node if is_complete else self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Expr:
        return helper("concatenate", *map(self.visit, node.nodes))

    def visit_Compare(self, node: nodes.Compare) -> nodes.Expr:
        chain = [part for operand in node.ops for part in (nodes.Const(operand.op), self.visit(operand.expr))]
        return helper("compare", self.visit(node.expr), *chain)

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        node.expr2 = node.expr2 or nodes.Const("", lineno=node.lineno)
        return self.generic_visit(node)

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        self.generic_visit(node)
        inner = node.node
        # `|safe` counts anywhere in a chain, so it moves outwards past the filters that bring in no other value.
        is_closed = all(isinstance(arg, nodes.Const) for arg in node.iter_child_nodes(exclude=("node",)))
        if isinstance(inner, nodes.Filter) and inner.name == "safe" and is_closed:
            node.node, inner.node = inner.node, node
            return inner
        return node

    def visit_For(self, node: nodes.For) -> list[nodes.Node]:
        names = carried_names(node)
        self.generic_visit(node)
        node.iter = helper("iterations", cast(nodes.Expr, node.iter))
        before: list[nodes.Node] = []
        if names:
            kept = f"_kept_{node.lineno}"

            def each(context: str) -> nodes.Tuple:
                return nodes.Tuple([nodes.Name(name, context) for name in names], context)

            before.append(nodes.Assign(nodes.Name(kept, "store"), nodes.List(each("load").items)))
            node.body.insert(0, nodes.Assign(each("store"), nodes.Name(kept, "load")))
            node.body.append(nodes.ExprStmt(helper("keep", nodes.Name(kept, "load"), each("load"))))
        if node.find(nodes.Include) or any(name.name == "forloop" for name in node.find_all(nodes.Name)):
            forloop = helper("forloop", nodes.Name("loop", "load"), nodes.Name("forloop", "load"))
            node.body.insert(0, nodes.Assign(nodes.Name("forloop", "store"), forloop))
        return [statement.set_lineno(node.lineno) for statement in (*before, node)]


def _printed(pieces: Sequence[Piece]) -> Output:
    rendering, output = current.get(), Output(pieces)
    rendering.characters += len(output)
    check_size(rendering.characters)
    return output


# Taking the context keeps Jinja from calling these two while it compiles.
@pass_context
def _text(_: Context, file: str, line: int) -> Output:
    return _printed([current.get().sources[file].texts[line]])


@pass_context
def _print(_: Context, file: str, line: int, value: Any) -> Output:
    source = current.get().sources[file]
    file, line = source.file, source.lines[line]
    return _printed([piece if piece.file else piece._replace(file=file, line=line) for piece in pieces_of(value)])


def _slot(file: str, line: int) -> str:
    return current.get().sources[file].slots[line]


def _iterations(items: Any) -> list[Any]:
    current.get().spend(len(items) + 1)
    return list(items)


def order(items: Any, in_order: bool, backwards: bool) -> list[Any]:
    ordered = list(items)
    if in_order:
        ordered.sort(key=None if all(isinstance(item, int | float) for item in ordered) else as_text)
    return ordered[::-1] if backwards else ordered


def _compare(*chain: Any) -> bool:
    """Evaluate a chain such as `1, "lt", x, "lt", 9`."""
    current.get().spend(sum(len(side) for side in chain[2::2] if isinstance(side, str | list | tuple)) * BULK_STEPS)
    return all(map(compare, chain[::2], chain[1::2], chain[2::2]))


def _forloop(loop: LoopContext, parent: Any) -> SimpleNamespace:
    return SimpleNamespace(
        Counter=loop.index,
        Counter0=loop.index0,
        Revcounter=loop.revindex,
        Revcounter0=loop.revindex0,
        First=loop.first,
        Last=loop.last,
        Parentloop=parent if isinstance(parent, SimpleNamespace) else None,
    )


def _keep(kept: list[Any], values: tuple[Any, ...]) -> None:
    kept[:] = values


def _agree(jinja: Any, pongo: Any) -> Any:
    if bool(jinja) != bool(pongo):
        raise Refusal("Teal reads `a and b or c` as `a and (b or c)`, and Jinja as `(a and b) or c`. Add parentheses.")
    return jinja


HELPERS: dict[str, Callable[..., Any]] = {
    "@agree": _agree,
    "@compare": _compare,
    "@concatenate": concatenate,
    "@forloop": _forloop,
    "@keep": _keep,
    "@order": order,
    "@print": _print,
    "@slot": _slot,
    "@text": _text,
    "@iterations": _iterations,
}
