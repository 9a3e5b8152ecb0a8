"""Which functions give the same answer for the same arguments. What is not known to, is taken not to."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

#: Among the classes that sqlglot has for built-in functions.
IMPURE_CLASS = re.compile(
    r"Current|Rand|Uuid|Local|Systime|Utc|Session|NextValue|Shuffle|Seq\d|Read|Normal$|Uniform|Zipf|AI|ML|Predict|Secret"
    r"|Generate(Bool|Double|Embedding|Int|Table|Text)|ObjectId|TableSample"
)
#: Those that need no parentheses, and the texts that PostgreSQL reads as a time.
IMPURE_WORD = re.compile(
    r"\b(current_(date|time|timestamp|user|role|schema|catalog)|localtime(stamp)?|sysdate|session_user|system_user"
    r"|utc_(date|time|timestamp))\b|'\s*(now|today|tomorrow|yesterday)\b[^']{0,12}'|\bunix_timestamp\s*\(\s*\)",
    re.IGNORECASE,
)
#: Those that sqlglot has no class for and no catalog vouches for, most of them because they follow the time zone.
PURE_NAME = re.compile(
    r"""
    century|decade|era|iso(dow|year)|julian|(micro|milli)second|millennium|weekday|yearweek|days_in_month|range|error
    |date_?(part|sub|diff|trunc|add|format)|time_?(bucket|zone(_hour|_minute)?|diff|stampdiff|stampadd|_format|_to_sec)
    |make_?(date|time|timestamp|timestamptz)|to_(char|date|number|timestamp|jsonb?|seconds)|(add|sub)(date|time)
    |from_(days|unixtime)|sec_to_time|period_(add|diff)|(list|array|map)_(?!shuffle|rand|sample)\w+|generate_subscripts
    |jsonb?(_\w+)?|row_to_json|regexp_\w+|f(div|mod)|geo(metric_)?mean|w(eighted_)?avg|md5\w*|sha\d*|crc32|conv|field|mid
    |struct_pack|row|unnest|numbers|zeros|values|tuple(element)?|multiif|ifnull|isnull|isnotnull|assumenotnull|materialize
    |to(u?int\d+|float\d+|decimal\d*|string|fixedstring|date(time)?\d*|bool|uuid|nullable|lowcardinality)(or(null|zero|default))?
    |to(year|quarter|month|hour|minute|second|monday|yyyymm(dd)?|unixtimestamp|timezone|(dayof|startof|interval)\w+)
    |(add|subtract)(second|minute|hour|day|week|month|quarter|year)s|formatdatetime|parsedatetime|intdiv|modulo
    |(sum|avg|min|max|count|any|anylast|argmin|argmax|uniq|uniqexact|grouparray|groupuniqarray)(if|ornull|distinct)?
    |array(?!shuffle|random|partialshuffle)[a-z]+|has(any|all)?|(not)?empty|indexof|(sip|city|xx)hash\d+|jsonextract\w*
    |replace(all|one|regexpall|regexpone)|splitby\w+|(lower|upper|length|substring|position)utf8|trim(both|left|right)
    """,
    re.VERBOSE,
)
_CALL = re.compile(r'\b(\w++)["`]?\s*\(')


def called_names(sql: str) -> set[str]:
    return {name.lower() for name in _CALL.findall(sql)}


def impure_call(called: Collection[str], unknown: Collection[str], catalog: Mapping[str, bool]) -> str | None:
    """`unknown` are those of the called names that sqlglot does not know."""
    own = (name for name in called if catalog.get(name) is False)
    doubtful = (name for name in unknown if not (catalog.get(name) or PURE_NAME.fullmatch(name)))
    return min([*own, *doubtful], default=None)
