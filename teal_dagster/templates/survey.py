"""Finds, without rendering, what a template refers to and which of its names are undefined."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable

from jinja2 import TemplateSyntaxError, nodes
from jinja2.visitor import NodeVisitor

from teal_dagster.errors import Place, Problem, did_you_mean
from teal_dagster.templates.constants import Known, Macro, Position, Scope, evaluate, union
from teal_dagster.templates.functions import DBT_NAMES, GLOBALS, OURS, SOURCE_PREFIX, UNKNOWN_REF, WITHOUT_ARGUMENTS
from teal_dagster.templates.macros import Macros
from teal_dagster.templates.sandbox import SANDBOX, TOO_DEEP, parse
from teal_dagster.templates.source import REF_SLOT, VERBATIM_HINT, Source
from teal_dagster.templates.state import MAX_DEPTH, MAX_STEPS
from teal_dagster.templates.syntax import carried_names
from teal_dagster.templates.text import Refusal

_USAGE = {"Ref": ((1,), 'Ref("stage.model")'), "ENV": ((1, 2), 'ENV("NAME", "default")')}
_USAGE["Var"] = ((1,), 'Var("name"), and give its default under `vars` in profile.yaml')
_USAGE["Source"] = ((1,), 'Source("schema.table")')
_USAGE |= {name: ((0,), f"{name}()") for name in WITHOUT_ARGUMENTS}
TOO_NESTED = "The template nests too deeply. Split the expression, or move a part into a macro."
# Given an included file's name and the file that includes it.
Finder = Callable[[str, str], Source]


def survey(source: Source, find: Finder, library: Macros) -> Survey:
    quick = Survey(source, find, library, follow=False)
    return Survey(source, find, library, follow=True) if quick.needs_following else quick


class Survey(NodeVisitor):
    """One walk over all branches. With `follow`, it walks a loop for each item and a macro for each call."""

    def __init__(self, source: Source, find: Finder, library: Macros, follow: bool) -> None:
        self.find, self.library, self.follow = find, library, follow
        #: For each of the project's macros that it uses, the key of its source.
        self.macro_files: dict[str, str] = {}
        self.project_macros: Scope = ChainMap()
        self.needs_following = False
        self.refs: dict[str, Place] = {}
        #: For each of the refs, the column given as `since`, or "".
        self.since: dict[str, str] = {}
        self.env_reads: dict[str, str] = {}
        self.names: dict[str, Place] = {}
        self.variables: dict[str, Place] = {}
        self.sources = {"": source}
        self.links: dict[tuple[str, str], str] = {}
        self.problems: set[Problem] = set()
        self.open_files: list[str] = []
        self.open_macros: list[Macro] = []
        self.macros: dict[tuple[str, int], Macro] = {}
        self.is_hypothetical = False  # in code that is checked although nothing is known to reach it
        self.steps = 0
        self.last = source, 1
        try:
            self.file(Position("", source, ChainMap()))
            # A macro's body may use names that are set after it, so it is checked last.
            self.is_hypothetical, checked = True, set[tuple[str, int]]()
            while waiting := [key for key in self.macros if key not in checked]:
                for key in waiting:
                    checked.add(key)
                    self.enter(self.macros[key], None)
        except (Refusal, RecursionError) as error:
            message = str(error) if isinstance(error, Refusal) else TOO_NESTED
            self.problems.add(Problem(self.last[0].place(self.last[1]), message))

    def problem(self, node: nodes.Node, position: Position, message: str) -> None:
        self.problems.add(Problem(position.source.place(node.lineno), message))

    def file(self, position: Position) -> bool:
        """Walk a file, and return whether it parses."""
        source = position.source
        self.problems.update(source.problems)
        try:
            tree = None if source.problems else parse(source.skeleton)
        except (TemplateSyntaxError, ValueError) as error:  # Python refuses a literal with thousands of digits
            tree, message = None, str(getattr(error, "message", error)).rstrip(".")
            hint = f" {VERBATIM_HINT}" if "print statement" in message or "unexpected '}'" in message else ""
            message = f"Template syntax: {message}{'' if message.endswith('?') else '.'}{hint}"
            self.problems.add(Problem(source.place(getattr(error, "lineno", 1)), message))
        if tree is None:
            for place, name in source.visible_refs():
                self.refs.setdefault(name, place)
            return False
        self.open_files.append(source.file)
        self.walk(tree.body, position)
        self.open_files.pop()
        return True

    def walk(self, children: Iterable[nodes.Node | None], position: Position) -> None:
        self.steps += 1
        for child in children:
            if child is not None and not isinstance(child, nodes.TemplateData | nodes.Const):
                self.steps += 1
                self.last = position.source, child.lineno or 1
                self.visit(child, position)
        if self.steps > MAX_STEPS:
            raise Refusal(f"Following the template's loops, macros and includes takes over {MAX_STEPS:,} steps.")

    def generic_visit(self, node: nodes.Node, position: Position) -> None:
        self.walk(node.iter_child_nodes(), position)

    def bind(self, target: nodes.Node, values: Known, position: Position) -> None:
        if isinstance(target, nodes.Name):
            if target.name in OURS or target.name == REF_SLOT:
                self.problem(target, position, f"'{target.name}' is built in and cannot be set. Choose another name.")
            position.scope[target.name] = values
        elif isinstance(target, nodes.Tuple):
            size = len(target.items)
            rows = [row for row in values or () if isinstance(row, list | tuple) and len(row) == size]
            for index, item in enumerate(target.items):
                self.bind(
                    item, tuple(row[index] for row in rows) if values and len(rows) == len(values) else None, position
                )

    def bind_name(self, name: str, values: Known, node: nodes.Node, position: Position) -> None:
        self.bind(nodes.Name(name, "store", lineno=node.lineno), values, position)

    def known_texts(self, argument: nodes.Expr, position: Position, otherwise: str) -> Iterable[str]:
        if isinstance(argument, nodes.Name) and argument.name == REF_SLOT and argument.lineno in position.source.slots:
            return [position.source.slots[argument.lineno]]
        self.walk([argument], position)
        self.needs_following |= not isinstance(argument, nodes.Const)
        values = evaluate(argument, position.scope)
        if values is not None and all(isinstance(value, str) for value in values):
            return values
        if not self.is_hypothetical:
            self.problem(argument, position, otherwise)
        return []

    def visit_Name(self, node: nodes.Name, position: Position) -> None:
        name = node.name
        if name in WITHOUT_ARGUMENTS:
            self.names.setdefault(name, position.source.place(node.lineno))
        elif name in OURS:
            self.problem(node, position, f"{name} must be called, as in {_USAGE[name][1]}.")
        elif self.is_defined(node, position):
            return
        elif name in DBT_NAMES:
            self.problem(node, position, f"'{name}' is not defined: that is dbt's spelling. {DBT_NAMES[name]}")
        else:
            known = [*position.scope, *GLOBALS, *self.library.by_name]
            remedy = did_you_mean(name, known, "Set it with {% set %}, or quote it if it is text.")
            self.problem(node, position, f"'{name}' is not defined.{remedy}")

    def is_defined(self, node: nodes.Name, position: Position) -> bool:
        """A name that the template lacks may be one of the project's macros, which is then taken in."""
        name = node.name
        if name in position.scope or name in GLOBALS:
            return True
        if name not in self.library.by_name:
            return False
        if name not in self.macro_files:
            source, *others = self.library.by_name[name]
            for other in others:
                places = f"{source.place(1)} and {other.place(1)}"
                self.problem(node, position, f"The macro '{name}' is defined at both {places}. Rename one.")
            key = self.macro_files[name] = f"{source.file}#{name}"
            self.sources[key] = source
            self.file(Position(key, source, self.project_macros))
        position.scope.maps[-1][name] = self.project_macros.get(name)
        return True

    def visit_Call(self, node: nodes.Call, position: Position) -> None:
        name = node.node.name if isinstance(node.node, nodes.Name) else ""
        if name not in OURS:
            self.generic_visit(node, position)
            for callee in (evaluate(node.node, position.scope) or ()) if self.follow else ():
                if isinstance(callee, Macro):
                    self.call(callee, node, position)
            if isinstance(node.node, nodes.Getattr) and node.node.attr in ("append", "extend", "insert", "update"):
                self.forget(node.node.node, position.scope)
            return
        place = position.source.place(node.lineno)
        self.names.setdefault(name, place)
        counts, usage = _USAGE[name]
        keywords = {one.key for one in node.kwargs} - ({"since"} if name in ("Ref", "Source") else set())
        if len(node.args) not in counts or keywords or node.dyn_args or node.dyn_kwargs:
            self.problem(node, position, f"{name} is given the wrong arguments. Write {usage}.")
        elif name in ("Ref", "Source"):
            self.refer(name, node, position)
        elif name == "Var":
            self.walk(node.args, position)
            for variable in evaluate(node.args[0], position.scope) or ():
                self.variables.setdefault(str(variable), place)
        elif name == "ENV":
            self.walk(node.args, position)
            default = node.args[-1] if len(node.args) == 2 else None
            for variable in evaluate(node.args[0], position.scope) or ():
                if isinstance(variable, str):
                    self.env_reads.setdefault(variable, str(default.value) if isinstance(default, nodes.Const) else "")

    def refer(self, function: str, node: nodes.Call, position: Position) -> None:
        unknown = "'since' must be known when the project loads. Write the column's name, in quotes."
        columns = [text for one in node.kwargs for text in self.known_texts(one.value, position, unknown)]
        remedy = UNKNOWN_REF.replace("Ref", function)
        for name in self.known_texts(node.args[0], position, remedy):
            model = name if function == "Ref" else SOURCE_PREFIX + name
            self.refs.setdefault(model, position.source.place(node.lineno))
            if any(self.since.setdefault(model, column) != column for column in columns or [""]):
                self.problem(node, position, f"A model reads one copy of '{name}'. Give every use the same 'since'.")

    def forget(self, changed: nodes.Expr, scope: Scope) -> None:
        for names in scope.maps:
            if isinstance(changed, nodes.Name) and changed.name in names:
                names[changed.name] = None

    def visit_Filter(self, node: nodes.Filter | nodes.Test, position: Position) -> None:
        kind, known = ("filter", SANDBOX.filters) if isinstance(node, nodes.Filter) else ("test", SANDBOX.tests)
        if node.name not in known:
            choices = sorted(filter(str.isidentifier, known))
            remedy = did_you_mean(node.name, choices, f"The {kind}s are {', '.join(choices)}.")
            self.problem(node, position, f"Unknown {kind} '{node.name}'.{remedy}")
        if isinstance(node.node, nodes.Name) and node.name in ("defined", "undefined"):
            if not self.is_defined(node.node, position):
                position.scope[node.node.name] = None
        elif isinstance(node.node, nodes.Name) and node.name in ("d", "default", "default:"):
            self.walk([node.node], position.inner({node.node.name: None}))
            self.walk(node.iter_child_nodes(exclude=("node",)), position)
            return
        self.generic_visit(node, position)

    visit_Test = visit_Filter

    def visit_Assign(self, node: nodes.Assign, position: Position) -> None:
        self.walk([node.node], position)
        self.bind(node.target, evaluate(node.node, position.scope), position)

    def visit_AssignBlock(self, node: nodes.AssignBlock, position: Position) -> None:
        self.walk([*node.body, node.filter], position.inner())
        self.bind(node.target, None, position)

    def visit_With(self, node: nodes.With, position: Position) -> None:
        self.walk(node.values, position)
        inner = position.inner()
        for target, value in zip(node.targets, node.values, strict=True):
            self.bind(target, evaluate(value, position.scope), inner)
        self.walk(node.body, inner)

    def visit_If(self, node: nodes.If, position: Position) -> None:
        self.walk([branch.test for branch in (node, *node.elif_)], position)
        outcomes = []
        for body in (node.body, *(branch.body for branch in node.elif_), node.else_):
            outcomes.append(inner := position.inner())
            self.walk(body, inner)
        for name in {name for outcome in outcomes for name in outcome.scope.maps[0]}:
            position.scope[name] = union(*(outcome.scope.get(name, ()) for outcome in outcomes))

    def visit_For(self, node: nodes.For, position: Position) -> None:
        self.walk([node.iter], position)
        lists = evaluate(node.iter, position.scope) if self.follow and not node.recursive else None
        inner = position.inner({name: position.scope.get(name) for name in (*carried_names(node), "loop", "forloop")})
        iterations: list[Known] = [None]
        if lists is not None and all(isinstance(items, Iterable) for items in lists):
            iterations = [(item,) for items in lists for item in items]
        else:
            inner.scope.update(dict.fromkeys(name for name in carried_names(node) if name not in position.scope))
        was_hypothetical = self.is_hypothetical
        self.is_hypothetical |= not iterations
        for iteration in iterations or [None]:
            self.bind(node.target, iteration, inner)
            self.walk([node.test, *node.body], inner)
        self.is_hypothetical = was_hypothetical
        self.walk(node.else_, position.inner())

    def visit_Macro(self, node: nodes.Macro, position: Position) -> None:
        macro = Macro(node, position)
        self.macros.setdefault((position.key, id(node)), macro)
        self.bind_name(node.name, (macro,), node, position)

    def visit_CallBlock(self, node: nodes.CallBlock, position: Position) -> None:
        self.walk([node.call], position)
        self.enter(Macro(node, position), None)

    def call(self, macro: Macro, node: nodes.Call, position: Position) -> None:
        if macro not in self.open_macros and not (node.dyn_args or node.dyn_kwargs):
            given = {name.name: arg for name, arg in zip(macro.node.args, node.args, strict=False)}
            given |= {keyword.key: keyword.value for keyword in node.kwargs}
            self.enter(macro, {name: evaluate(arg, position.scope) for name, arg in given.items()})
        elif self.open_macros.count(macro) < 2:
            self.enter(macro, None)

    def enter(self, macro: Macro, given: dict[str, Known] | None) -> None:
        node, position = macro.node, macro.position.inner(dict.fromkeys(("caller", "varargs", "kwargs")))
        defaults = [None] * (len(node.args) - len(node.defaults)) + node.defaults
        for parameter, default in zip(node.args, defaults, strict=True):
            self.walk([default], position)
            values = None if given is None else given.get(parameter.name, evaluate(default, position.scope))
            self.bind(parameter, values, position)
        self.open_macros.append(macro)
        self.walk(node.body, position)
        self.open_macros.pop()

    def visit_Include(self, node: nodes.Include | nodes.Import | nodes.FromImport, position: Position) -> None:
        unknown = "A file's name must be known when the project loads. Write it out, in quotes."
        modules = [self.include(name, node, position) for name in self.known_texts(node.template, position, unknown)]
        module = modules[0] if len(modules) == 1 else None
        if isinstance(node, nodes.Import):
            members = {name: values[0] for name, values in (module or {}).items() if values and len(values) == 1}
            self.bind_name(node.target, (members,), node, position)
        elif isinstance(node, nodes.FromImport):
            for name, alias in ((entry, entry) if isinstance(entry, str) else entry for entry in node.names):
                if module is not None and name not in module:
                    remedy = did_you_mean(name, module, "Define it there with {% macro %}.")
                    self.problem(node, position, f"The imported file has no '{name}'.{remedy}")
                self.bind_name(alias, (module or {}).get(name), node, position)

    visit_Import = visit_FromImport = visit_Include

    def include(
        self, name: str, node: nodes.Include | nodes.Import | nodes.FromImport, position: Position
    ) -> dict[str, Known] | None:
        """Walk another file, and return the names that it sets."""
        try:
            source = self.find(name, position.key)
        except (Refusal, FileNotFoundError) as error:
            if isinstance(error, Refusal) or not (isinstance(node, nodes.Include) and node.ignore_missing):
                self.problem(node, position, str(error))
            return None
        if source.file in self.open_files:
            circle = " -> ".join([*self.open_files[self.open_files.index(source.file) :], source.file])
            self.problem(node, position, f"These files include each other: {circle}. Remove one of the includes.")
            return None
        if len(self.open_files) > MAX_DEPTH:
            raise Refusal(TOO_DEEP)
        self.sources[source.file], self.links[position.key, name] = source, source.file
        scope: Scope = position.scope.new_child() if node.with_context else ChainMap()
        return dict(scope.maps[0]) if self.file(Position(source.file, source, scope)) else None
