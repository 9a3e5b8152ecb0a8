"""Validates parsed YAML against a schema, reporting every mistake with its line."""

from __future__ import annotations

from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo, model_validator
from pydantic_core import ErrorDetails

from teal_dagster.errors import Place, did_you_mean, nearest
from teal_dagster.project.findings import Findings
from teal_dagster.project.yaml_text import Block, Items

T = TypeVar("T")
S = TypeVar("S", bound="Section")
_NEAR_MISS = 0.8
_EXPECTED = {
    "bool": "true or false",
    "dict": "'key: value' lines",
    "int": "a whole number",
    "model": "'key: value' lines",
    "string": "text",
    "tuple": "a list",
}


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Many = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
AnyCase = Annotated[T, BeforeValidator(_folded)]


class Section(BaseModel):
    """A mapping in a YAML file. A key with an empty value counts as absent."""

    model_config = ConfigDict(frozen=True, defer_build=True, hide_input_in_errors=True)

    places: dict[str, Any] = Field(default_factory=dict, repr=False, exclude=True)

    def at(self, key: str = "", item: str | None = None) -> Place:
        """Return where a key stands, or one item of its list, or else the section itself."""
        place: Place = self.places.get(f"{key}[{item}]") or self.places.get(key) or self.places[""]
        return place

    @classmethod
    def known_keys(cls) -> list[str]:
        return [info.alias or name for name, info in cls.model_fields.items() if name != "places"]

    @classmethod
    def from_text(cls, text: str) -> Any:
        """Return what a bare scalar means in place of this section."""
        return text

    @model_validator(mode="before")
    @classmethod
    def _from_block(cls, block: Any, info: ValidationInfo) -> Any:
        if isinstance(block, str):
            return cls.from_text(block)
        if not isinstance(block, Block):
            return block
        known = cls.known_keys()
        places = {"": block.place, **block.places}
        for key, value in block.items():
            if key not in known and isinstance(info.context, Findings):
                _report_unknown(key, value, known, block.places[key], info.context)
            if isinstance(value, Items):
                pairs = zip(value, value.places, strict=True)
                places |= {f"{key}[{item}]": place for item, place in pairs if isinstance(item, str)}
        return {key: value for key, value in block.items() if key in known and value not in (None, "", [])} | {
            "places": places
        }

    @classmethod
    def read(cls, block: Block, findings: Findings) -> Self | None:
        """Validate a block. Bad values are reported and left out, so that the rest can still be checked."""
        left_out: set[tuple[int, str]] = set()
        while True:
            try:
                return cls.model_validate(block, context=findings)
            except ValidationError as failure:
                errors = failure.errors()
            spots = [(_locate(block, error), error) for error in errors]
            for (holder, key, inner), error in spots:
                place = block.place if holder is None else holder.places[key]
                if error["type"] != "missing":
                    findings.error(place, _explain(error))
                elif (id(inner), error["loc"][-1]) not in left_out:
                    findings.error(place, f"The key '{error['loc'][-1]}' is missing here.")
            if any(holder is None for (holder, _, _), _ in spots):
                return None
            # From the end, so that removing one item of a list does not move the next.
            unique = {(id(holder), key): holder for (holder, key, _), _ in spots}
            for (_, key), holder in sorted(unique.items(), key=lambda entry: str(entry[0][1]).zfill(9), reverse=True):
                left_out.add((id(holder), key))
                del holder[key], holder.places[key]


_DBT_KEYS = {
    "data_tests": "tests",
    "data_type": "type",
    "materialized": "materialization",
    "unique_key": "primary_key_fields",
    "incremental_strategy": "strategy",
    "pre_hook": "before",
    "post_hook": "after",
    "relationships": "references",
}
_DBT_HINTS = {"unique_key": ", with 'strategy: merge'", "relationships": ", with stage.model.column"}


def _report_unknown(key: str, value: Any, known: list[str], place: Place, findings: Findings) -> None:
    if (ours := _DBT_KEYS.get(key)) in known:
        # Passing over one of these would drop tests or store other rows.
        findings.error(place, f"Unknown key '{key}': that is dbt's spelling. Write '{ours}'{_DBT_HINTS.get(key, '')}.")
    elif ":" not in key and (match := nearest(key, known, _NEAR_MISS)):
        findings.error(place, f"Unknown key '{key}'. Did you mean '{match}'?")
    elif value is None:
        # Not named, as it may be the rest of a password with a comma in it.
        findings.warn(place, "An unknown key with no value is ignored. Put a space after ':', and quote text with ','.")
    else:
        findings.warn(place, f"Unknown key '{key}' is ignored.")


def _locate(block: Block, error: ErrorDetails) -> tuple[Any, Any, Any]:
    """Follow an error's path as far as the document has it; return the holder, the key and the value."""
    holder: Any = None
    key: Any = None
    value: Any = block
    for step in error["loc"][:-1] if error["type"] == "missing" else error["loc"]:
        if not ((isinstance(value, Block) and step in value) or (isinstance(value, Items) and isinstance(step, int))):
            break
        holder, key, value = value, step, value[step]  # type: ignore[index]
    return holder, key, value


def _explain(error: ErrorDetails) -> str:
    key = next((step for step in reversed(error["loc"]) if isinstance(step, str)), "")
    subject = f"Each item of '{key}'" if error["loc"] and isinstance(error["loc"][-1], int) else f"'{key}'"
    if error["type"] == "literal_error":
        expected, given = error["ctx"]["expected"], str(error["input"])
        return f"{subject} must be {expected}, not '{given}'.{did_you_mean(given, expected.split(chr(39))[1::2])}"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if expected := _EXPECTED.get(error["type"].partition("_")[0]):
        return f"{subject} must be {expected}."
    return f"{subject} {error['msg'].removeprefix('Input ')}."
