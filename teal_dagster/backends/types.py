"""Column types in terms that all databases share."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum, auto


class Family(Enum):
    NULL = auto()
    BOOLEAN = auto()
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    TEXT = auto()
    BINARY = auto()
    BITS = auto()
    DATE = auto()
    TIME = auto()
    TIMETZ = auto()
    TIMESTAMP = auto()
    TIMESTAMPTZ = auto()
    INTERVAL = auto()
    UUID = auto()
    JSON = auto()
    LIST = auto()
    #: Structs, maps and unions.
    NESTED = auto()
    #: A type whose values other databases can hold only as text: an enum, a range, an address.
    OTHER = auto()


#: The digits of a decimal in Arrow, and in most databases.
PORTABLE_DIGITS = 38
_MANTISSA_BITS = {32: 24, 64: 53}


@dataclass(frozen=True)
class SqlType:
    family: Family
    #: Bits of an integer or float, digits of a decimal, length of text, or digits after the second. None: no limit.
    size: int | None = None
    scale: int = 0
    signed: bool = True
    element: SqlType | None = None
    #: As the database that reported it spells it.
    name: str = field(default="", compare=False)

    def holds(self, other: SqlType) -> bool:
        """Tell whether every value of `other` can be stored in this type without loss."""
        if other.family is Family.NULL or (self.name and self.name == other.name):
            return True
        if self.element and other.element:
            return self.size in (None, other.size) and self.element.holds(other.element)
        if self.family is other.family:
            return self.widened(other) == self
        if (self.family, other.family) == (Family.DECIMAL, Family.INTEGER):
            return self.holds(other.as_decimal())
        if (self.family, other.family) == (Family.FLOAT, Family.INTEGER):
            return other.size is not None and other.size <= _MANTISSA_BITS[self.size or 64]
        if (self.family, other.family) == (Family.INTEGER, Family.DECIMAL):
            return self.signed and other.scale == 0 and 10 ** (other.size or 99) <= 2 ** ((self.size or 999) - 1)
        return (self.family, other.family) == (Family.TIMESTAMP, Family.DATE)

    def widened(self, other: SqlType) -> SqlType | None:
        """Return the narrowest type of the same family that holds both, if there is one."""
        if self.family is not other.family or self.family in (Family.LIST, Family.NESTED, Family.OTHER):
            return None
        if self.size is None or other.size is None:
            return SqlType(self.family)
        if self.family is Family.DECIMAL:
            scale = max(self.scale, other.scale)
            return SqlType(self.family, max(self.size - self.scale, other.size - other.scale) + scale, scale)
        if self.signed != other.signed:
            return SqlType(self.family, max((one.size or 0) * (1 if one.signed else 2) for one in (self, other)))
        return replace(self, size=max(self.size, other.size), name="")

    def as_decimal(self) -> SqlType:
        """Return the decimal type that holds this integer type."""
        return SqlType(Family.DECIMAL, self.size and len(str(2 ** (self.size - self.signed))))


@dataclass(frozen=True)
class Column:
    name: str
    type: SqlType
