"""Jinja's parser, taught pongo2's forms."""

from __future__ import annotations

from copy import deepcopy
from functools import reduce
from typing import Any

from jinja2 import nodes
from jinja2.parser import Parser

from teal_dagster.errors import did_you_mean

_JINJA_TAGS = ("call", "do", "filter", "for", "from", "if", "import", "include", "macro", "raw", "set", "with")
_TAGS = sorted((*_JINJA_TAGS, "comment", "templatetag", "verbatim"))
# After these, a colon belongs to a slice or a dictionary: `name[prefix|length:]`.
_TAKE_NO_ARGUMENT = frozenset({"abs", "count", "first", "int", "integer", "last", "length", "lower", "upper"})
_MAX_NESTED_READINGS = 30  # each level of them doubles the tree


def helper(name: str, subject: nodes.Expr, *args: nodes.Expr) -> nodes.Filter:
    """Return a call of one of our runtime helpers. They are filters with names that a template cannot spell."""
    return nodes.Filter(subject, f"@{name}", list(args), [], None, None, lineno=subject.lineno)


def carried_names(loop: nodes.For) -> list[str]:
    """Return the names that a loop's body sets. In pongo2 they keep their values across iterations."""
    names: set[str] = set()
    waiting = list(loop.body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, nodes.If):
            waiting += [*node.body, *node.elif_, *node.else_]
        elif isinstance(node, nodes.Assign) and isinstance(node.target, nodes.Name):
            names.add(node.target.name)
    return sorted(names - {name.name for name in nodes.Tuple([loop.target], "store").find_all(nodes.Name)})


class TealParser(Parser):
    def parse_statement(self) -> nodes.Node | list[nodes.Node]:
        token = self.stream.current
        if token.type == "name" and token.value not in _TAGS:
            if token.value.startswith("end") or token.value in ("else", "elif", "empty"):
                self.fail_unknown_tag(token.value, token.lineno)
            choices = f"The tags are {', '.join(_TAGS)}."
            self.fail(f"unknown tag '{token.value}'.{did_you_mean(token.value, _TAGS, choices)}", token.lineno)
        return super().parse_statement()

    def parse_filter(self, node: nodes.Expr | None, start_inline: bool = False) -> nodes.Expr | None:
        while start_inline or self.stream.skip_if("pipe"):
            start_inline = False
            token = self.stream.expect("name")
            name = token.value
            if self.stream.current.type == "lparen":
                node = nodes.Filter(node, name, *self.parse_call_args(), lineno=token.lineno)
                continue
            args = []
            if name not in _TAKE_NO_ARGUMENT and self.stream.skip_if("colon"):
                args = [self.parse_unary(with_filter=False)]
                name = "default:" if name == "default" else name  # pongo2's also replaces empty values
            node = nodes.Filter(node, name, args, [], None, None, lineno=token.lineno)
        return node

    def parse_or(self) -> nodes.Expr:
        lineno = self.stream.current.lineno
        groups = [[self.parse_not()]]
        while self.stream.current.test_any("name:and", "name:or"):
            if next(self.stream).value == "or":
                groups.append([])
            groups[-1].append(self.parse_not())

        def both(left: nodes.Expr, right: nodes.Expr) -> nodes.Expr:
            return nodes.And(left, right, lineno=lineno)

        def either(left: nodes.Expr, right: nodes.Expr) -> nodes.Expr:
            return nodes.Or(left, right, lineno=lineno)

        jinja = reduce(either, [reduce(both, group) for group in groups])
        if all(len(group) == 1 for group in groups[:-1]):
            return jinja
        # pongo2 reads `a and b or c` as `a and (b or c)`. Both readings are computed, and must agree.
        if sum(node.name == "@agree" for node in jinja.find_all(nodes.Filter)) > _MAX_NESTED_READINGS:
            self.fail("this condition mixes `and` with `or` too often. Add parentheses", lineno)
        *earlier, last = deepcopy(groups)
        pongo = reduce(both, last)
        for group in reversed(earlier):
            pongo = reduce(both, [*group[:-1], either(group[-1], pongo)])
        return helper("agree", jinja, pongo)

    def parse_for(self) -> nodes.For:
        lineno = self.stream.expect("name:for").lineno
        target = self.parse_assign_target(extra_end_rules=("name:in",))
        self.stream.expect("name:in")
        items = self.parse_tuple(with_condexpr=False, extra_end_rules=("name:recursive",))
        backwards, in_order = self.stream.skip_if("name:reversed"), self.stream.skip_if("name:sorted")
        if backwards or in_order:
            items = helper("order", items, nodes.Const(in_order), nodes.Const(backwards))
        test = self.parse_expression() if self.stream.skip_if("name:if") else None
        recursive = self.stream.skip_if("name:recursive")
        body = self.parse_statements(("name:endfor", "name:else", "name:empty"))
        ended = next(self.stream).value == "endfor"
        otherwise = [] if ended else self.parse_statements(("name:endfor",), drop_needle=True)
        return nodes.For(target, items, body, otherwise, test, recursive, lineno=lineno)

    def parse_signature(self, node: Any) -> None:
        super().parse_signature(node)
        self.stream.skip_if("name:export")

    def parse_import(self) -> nodes.Import | nodes.FromImport:  # type: ignore[override]
        lineno = next(self.stream).lineno
        file = self.parse_expression()
        if self.stream.skip_if("name:as"):
            module = nodes.Import(file, self.stream.expect("name").value, False, lineno=lineno)
            return self.parse_import_context(module, False)
        names: list[tuple[str, str]] = []
        while not names or self.stream.skip_if("comma"):
            name = self.stream.expect("name").value
            names.append((name, self.stream.expect("name").value if self.stream.skip_if("name:as") else name))
        return nodes.FromImport(file, names, True, lineno=lineno)

    def parse_include(self) -> nodes.Include | nodes.With:  # type: ignore[override]
        include = super().parse_include()
        include.ignore_missing |= self.stream.skip_if("name:if_exists")
        if not self.stream.skip_if("name:with"):
            return include
        scope = nodes.With([], [], [include], lineno=include.lineno)
        while self.stream.current.type != "block_end":
            scope.targets.append(self.parse_assign_target(name_only=True).set_ctx("param"))  # type: ignore[arg-type]
            self.stream.expect("assign")
            scope.values.append(self.parse_expression())
        return scope
