"""Writes an expression as DuckDB's SQL: ours from the table of functions, and the rest through sqlglot."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import ErrorLevel, exp
from sqlglot.errors import UnsupportedError

from teal_dagster.teckel.expressions.casts import cast
from teal_dagster.teckel.expressions.json_values import cast_variant
from teal_dagster.teckel.expressions.signatures import SIGNATURES, candidates
from teal_dagster.teckel.expressions.values import ExpressionError, Value, duckdb_type

_OPERATORS: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Neg: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "//",
    exp.Mod: "mod",
    exp.DPipe: "||",
    exp.ArraySize: "size",
}
_FIELDS = {"doy": "dayofyear", "dow_iso": "isodow", "dayofweek_iso": "isodow", "yearofweek": "isoyear"}
# What text is cast to, where one of these is wanted.
_TYPES = {"number": "DOUBLE", "exact": "DECIMAL(38, 18)", "text": "VARCHAR", "date": "DATE", "timestamp": "TIMESTAMPTZ"}
# For each variable of a template, SQL of the same type, from the first arguments.
_VARIABLES = {"_x": "{0}[1]", "_e": "map_entries({0})[1]", "_i": "CAST(1 AS BIGINT)", "_acc": "{1}"}
_PLACEHOLDER = re.compile(r"\$([a-z]\w*)(?:\{(.*?)\})?|@")


@dataclass(frozen=True)
class Translator:
    #: Gives DuckDB's name for the type of some SQL, which may use the variables of the given types.
    type_of: Callable[[str, Mapping[str, str]], str | None]
    #: Inside a lambda: the SQL for each parameter, and for each variable in that SQL a value of its type.
    parameters: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, Value] = field(default_factory=dict)

    def sql(self, tree: exp.Expr, clauses: str = "") -> str:
        """`clauses` are the FILTER and OVER that follow an aggregate."""
        if isinstance(tree, exp.Anonymous) and tree.name in SIGNATURES:
            return self._call(tree.name, tree.expressions, clauses)
        if isinstance(tree, exp.Filter) and (sql := self._with_clauses(tree, clauses)):
            return sql
        try:
            rewritten = tree.transform(self._rewritten)
            return rewritten.sql("duckdb", unsupported_level=ErrorLevel.RAISE, comments=False) + clauses
        except UnsupportedError as error:
            raise ExpressionError(f"DuckDB cannot run this expression: {error}") from None

    def _rewritten(self, node: exp.Expr) -> exp.Expr:
        sql = self._ours(node)
        return node if sql is None else exp.Var(this=sql)

    def _ours(self, node: exp.Expr) -> str | None:
        match node:
            case exp.Identifier() if _is_parameter(node):
                return self.parameters.get(node.name)
            case exp.Anonymous() if node.name in SIGNATURES:
                return self.sql(node)
            case exp.Window() | exp.Filter():
                return self._with_clauses(node)
            case exp.Cast():
                return self._cast(node)
            case _ if type(node) in _OPERATORS:
                return self._operator(node)
            case exp.Bracket():
                return self._call("[]", [node.this, *node.expressions]) if not node.args.get("source_offset") else None
            case exp.GT() | exp.GTE() | exp.LT() | exp.LTE() | exp.EQ() | exp.NEQ() | exp.Between():
                return self._comparison(node)
            case exp.Like() | exp.ILike() if not isinstance(node.parent, exp.Escape) and _may_escape(node.expression):
                return f"({self.sql(exp.Escape(this=node.copy(), expression=exp.Literal.string(chr(92))))})"
            case exp.Substring():
                return self._call(
                    "substring", [one for key in ("this", "start", "length") if (one := node.args.get(key))]
                )
            case exp.Trim() if not node.expression:
                side = {"LEADING": "l", "TRAILING": "r"}.get(node.args.get("position") or "", "")
                return self._call(f"{side}trim_whitespace", [node.this])
            case exp.Extract():
                name = node.name.lower()
                return self._call("extract_field", [exp.Literal.string(_FIELDS.get(name, name)), node.expression])
        return None

    def _value(self, tree: exp.Expr) -> Value:
        sql = self.sql(tree.unalias())
        is_atom = isinstance(tree, exp.Column | exp.Literal | exp.Paren | exp.Var) or type(tree) in _OPERATORS
        return self._probed(sql if is_atom else f"({sql})", tree)

    def _probed(self, sql: str, written: exp.Expr) -> Value:
        def find_type() -> exp.DataType | None:
            used = {name: one.dtype for name, one in self.variables.items() if name in sql}
            name = self.type_of(sql, {name: dtype.sql("duckdb") for name, dtype in used.items() if dtype})
            return duckdb_type(name) if name else None

        return Value(sql, find_type, written)

    def _operator(self, node: exp.Expr) -> str:
        # A loop, since a sum of many columns is deeper than Python's stack.
        chain = []
        while type(node) in _OPERATORS:
            chain.append(node)
            node = node.this
        for one in reversed(chain):
            sql = self._call(_OPERATORS[type(one)], [node, one.expression] if one.expression else [node])
            shifts = isinstance(one, exp.Add | exp.Sub) and _is_whole_days(one.expression)
            node = exp.Var(this=f"CAST({sql} AS DATE)" if shifts and self._value(node).kind == "date" else sql)
        return node.name

    def _cast(self, node: exp.Cast) -> str:
        # sqlglot reads both of Spark's casts as TryCast, and marks the one that was written TRY_CAST.
        value, safe = self._value(node.this), bool(node.args.get("safe"))
        return (cast_variant if value.kind == "variant" else cast)(value, node.to, safe=safe)

    def _comparison(self, node: exp.Expr) -> str:
        """Text is compared with a number, date or timestamp as one of those."""
        values = {key: self._value(one) for key, one in node.args.items() if isinstance(one, exp.Expr)}
        texts = [key for key, one in values.items() if not one.written.is_string and one.kind == "text"]
        kinds = {one.kind for one in values.values()} if texts else set()
        wanted = "exact" if kinds & {"integer", "decimal"} else "number" if "float" in kinds else ""
        wanted = wanted or next((kind for kind in ("timestamp", "date") if kind in kinds), "")
        operands = {key: exp.Var(this=_coerced(one, wanted if key in texts else "").sql) for key, one in values.items()}
        return f"({type(node)(**operands).sql('duckdb')})"

    def _with_clauses(self, node: exp.Expr, more: str = "") -> str | None:
        """A template may do more than aggregate, so the clauses have to move into it."""
        outer = node.copy()
        call = outer.this.this if isinstance(outer.this, exp.Filter) else outer.this
        if not (isinstance(call, exp.Anonymous) and call.name in SIGNATURES):
            return None
        call.replace(exp.Var(this="aggregate"))
        return self.sql(call, self.sql(outer).removeprefix("aggregate") + more)

    def _call(self, name: str, arguments: Sequence[exp.Expr], clauses: str = "") -> str:
        distinct = bool(arguments) and isinstance(arguments[0], exp.Distinct)
        if distinct:
            arguments = [*arguments[0].expressions, *arguments[1:]]
        fitting = candidates(name, arguments)
        trees = {id(tree): tree for _, bound in fitting for _, tree in bound if not isinstance(tree, exp.Lambda)}
        known = {key: self._value(tree) for key, tree in trees.items()}
        signature, bound = next(
            (signature, bound)
            for signature, bound in fitting
            if all(not one.kind or (id(tree) in known and known[id(tree)].kind == one.kind) for one, tree in bound)
        )
        body = signature.body
        template = body if isinstance(body, str) else ""
        lambdas = {one.name: tree for one, tree in bound if isinstance(tree, exp.Lambda)}
        if lambdas.keys() != set(re.findall(r"\$(\w+)\{", template)):
            raise ExpressionError(f"{name} lacks a lambda, or has one where it takes none.")
        if (distinct and "distinct " not in template.lower()) or (clauses and "@" not in template):
            raise ExpressionError(f"{name} cannot be used with {'DISTINCT' if distinct else 'FILTER or OVER'}.")
        values = [(one.name, _coerced(known[id(tree)], one.cast)) for one, tree in bound if id(tree) in known]
        if not isinstance(body, str):
            return f"({body(*(value for _, value in values))})"
        texts = {name: value.sql for name, value in values} | {"distinct": "DISTINCT" * distinct}
        return f"({self._filled(body, texts, lambdas, clauses)})"

    def _filled(self, template: str, texts: dict[str, str], lambdas: Mapping[str, exp.Lambda], clauses: str) -> str:
        # Numbered, so that they do not hide the variables of a lambda around this one.
        number = f"_{len(self.variables)}"
        variables = {
            name + number: self._probed(sample.format(*texts.values()), exp.Null())
            for name, sample in _VARIABLES.items()
            if lambdas
        }

        def fill(found: re.Match[str]) -> str:
            if found[2] is None:
                return texts[found[1]] if found[1] else clauses
            function = lambdas[found[1]]
            passed = [f"({_PLACEHOLDER.sub(fill, one)})" for one in found[2].split("; ")]
            if len(function.expressions) > len(passed):
                raise ExpressionError(f"This lambda can have at most {len(passed)} parameters.")
            parameters = {one.name: sql for one, sql in zip(function.expressions, passed, strict=False)}
            inner = replace(
                self, parameters={**self.parameters, **parameters}, variables={**self.variables, **variables}
            )
            return f"({inner.sql(function.this)})"

        return _PLACEHOLDER.sub(fill, re.sub(rf"\b({'|'.join(_VARIABLES)})\b", rf"\1{number}", template))


def _coerced(value: Value, wanted: str) -> Value:
    if not wanted or value.kind == wanted or (wanted == "number" and value.kind != "text"):
        return value
    dtype = duckdb_type(_TYPES[wanted])
    return Value.typed(f"({cast(value, dtype, safe=True)})", dtype)


def _is_parameter(name: exp.Identifier) -> bool:
    """In a lambda's body, sqlglot leaves a parameter as a bare identifier."""
    is_label = isinstance(name.parent, exp.Dot) and name.arg_key == "expression"
    return not (is_label or name.arg_key == "alias" or isinstance(name.parent, exp.Column | exp.ColumnDef))


def _is_whole_days(interval: exp.Expr) -> bool:
    if isinstance(interval, exp.Anonymous):
        return interval.name == "make_ym_interval"
    units = [one.text("unit").upper().rstrip("S") for one in interval.find_all(exp.Interval)]
    return bool(units) and set(units) <= {"YEAR", "MONTH", "WEEK", "DAY"}


def _may_escape(pattern: exp.Expr) -> bool:
    return not isinstance(pattern, exp.Any | exp.All) and (not pattern.is_string or "\\" in pattern.name)
