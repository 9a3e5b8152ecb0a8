"""The one Jinja environment, and the caches of what it parses and compiles."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MappingView
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from teal_dagster.errors import did_you_mean
from teal_dagster.templates import operations
from teal_dagster.templates.functions import GLOBALS
from teal_dagster.templates.output import Output, collect, concatenate, is_launched, join_as_sql, safe, tracked
from teal_dagster.templates.rewrite import HELPERS, Rewriter
from teal_dagster.templates.state import BULK_STEPS, ITEM_STEPS, MAX_DEPTH, current
from teal_dagster.templates.syntax import TealParser
from teal_dagster.templates.text import Refusal, as_text, defined

# These hand values on as they are, marks and all.
_TRANSPARENT = frozenset({"count", "d", "default", "default:", "first", "last", "length"})
_CHEAP_METHODS = frozenset({"append", "get", "pop", "update"})
TOO_DEEP = f"Macros or includes nest more than {MAX_DEPTH} deep. Check for one that calls itself without end."


class _Missing(jinja2.StrictUndefined):
    __slots__ = ()

    def __bool__(self) -> bool:  # type: ignore[override]
        # Testing a parameter that the caller left out is how a pongo2 macro makes it optional.
        return False if (self._undefined_hint or "").startswith("parameter ") else bool(defined(self))


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(operations.BINARY)
    intercepted_unops = frozenset(operations.UNARY)
    concat = staticmethod(collect)  # type: ignore[assignment]

    def __init__(self) -> None:
        super().__init__(undefined=_Missing, keep_trailing_newline=True, optimized=False, extensions=["jinja2.ext.do"])
        self.globals = dict(GLOBALS)
        self.filters = {
            name: function if name in _TRANSPARENT else tracked(name, function)
            for name, function in operations.FILTERS.items()
        }
        self.filters |= {**HELPERS, "safe": safe, "join": _join}
        self.binop_table = {name: tracked(name, function) for name, function in operations.BINARY.items()}
        self.unop_table = {name: tracked(name, function) for name, function in operations.UNARY.items()}

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "+" and (isinstance(left, str) or isinstance(right, str)):
            return concatenate(left, right)
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        rendering = current.get()
        rendering.spend(1)
        rendering.depth += 1
        if rendering.depth > MAX_DEPTH + 1:  # the innermost macro may still call a function
            raise Refusal(TOO_DEEP)
        result = super().call(context, function, *args, **kwargs)
        rendering.depth -= 1
        return result

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.member(obj, attribute, shown=True)

    def getitem(self, obj: Any, argument: Any) -> Any:
        rendering = current.get()
        if isinstance(defined(argument), str):
            is_written = not rendering.has_read_env or f'"{argument}"' in rendering.sources[""].skeleton
            return self.member(obj, argument, shown=is_written)
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return self.undefined("There is no item at this index. Check the length first.")

    def member(self, obj: Any, name: str, shown: bool) -> Any:
        """Return a key or an attribute. Its name is not `shown` in an error if it may be a secret."""
        if isinstance(obj, dict) and name in obj:  # before methods, for keys such as `items`
            return obj[name]
        obj = obj.settled() if isinstance(obj, Output) else defined(obj)
        value = super().getattr(obj, name)
        if isinstance(value, jinja2.Undefined):
            known = [key for key in (obj if isinstance(obj, dict) else dir(obj)) if isinstance(key, str)]
            remedy = "Give a fallback with |default, or test it with `is defined`."
            if shown and not (isinstance(obj, dict) and current.get().has_read_env):
                remedy = did_you_mean(name, [key for key in known if not key.startswith("_")], remedy).lstrip()
            return self.undefined(f"There is no {repr(name) if shown else 'such key'} in this value. {remedy}")
        if name == "join" and isinstance(obj, str):
            return partial(_join, d=obj)
        if callable(value) and isinstance(obj, list | dict):
            return _container_method(value, obj)
        return tracked(name, value, obj) if callable(value) and isinstance(obj, str | int | float) else value

    def get_template(self, name: Any, parent: str | None = None, globals: Any = None) -> jinja2.Template:
        rendering = current.get()
        rendering.spend(5)
        if (file := rendering.links.get((parent or "", name))) is None:
            raise jinja2.TemplateNotFound("The included file")
        return load(file)

    get_or_select_template = get_template  # type: ignore[assignment]


def _join(items: Any, d: Any = "") -> Any:  # `d` is Jinja's name for the separator
    """A separator that the template wrote is SQL. One from anywhere else is a value, like the items."""
    sources = current.get().sources.values()
    if isinstance(d, str) and d and not is_launched(d) and any(d in _constants(one.skeleton) for one in sources):
        return join_as_sql(items, as_text(d))
    return tracked("join", operations.FILTERS["join"])(items, d)


@lru_cache(maxsize=1024)
def _constants(skeleton: str) -> frozenset[object]:
    return frozenset(node.value for node in parse(skeleton).find_all(nodes.Const))


def _container_method(method: Callable[..., Any], owner: list[Any] | dict[Any, Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        size = len(owner)
        result = method(*args, **kwargs)
        current.get().spend(
            size * BULK_STEPS * (method.__name__ not in _CHEAP_METHODS) + abs(len(owner) - size) * ITEM_STEPS
        )
        return list(result) if isinstance(result, MappingView) else result  # type: ignore[call-overload]

    return call


SANDBOX = _Sandbox()


@lru_cache(maxsize=1024)
def parse(skeleton: str) -> nodes.Template:
    """Return a tree that is shared, and must not be changed."""
    return TealParser(SANDBOX, skeleton).parse()


@lru_cache(maxsize=1024)
def _compile(file: str, skeleton: str) -> CodeType:
    tree = Rewriter(file).visit(TealParser(SANDBOX, skeleton).parse())
    return SANDBOX.compile(tree.set_environment(SANDBOX), file)


def load(file: str) -> jinja2.Template:
    """Return one of the current rendering's files. It is made anew, since Jinja keeps an import's variables on it."""
    rendering = current.get()
    code = _compile(file, rendering.sources[file].skeleton)
    return jinja2.Template.from_code(SANDBOX, code, rendering.globals or SANDBOX.globals)


def define_macros(files: Mapping[str, str]) -> None:
    """Give every file of the current rendering these macros, each named with the key of its source."""
    names = current.get().globals = dict(SANDBOX.globals)
    for name, file in files.items():
        template = load(file)
        # Shared, so that a macro finds those that are defined after it.
        context = template.new_context(names, shared=True)
        list(template.root_render_func(context))
        names[name] = context.vars[name]
