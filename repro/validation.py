"""Validation of nested dictionaries into dataclasses, and the constrained types of their fields."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, TypeVar

from annotated_types import Ge, Gt, Interval, Len
from pydantic import ConfigDict, TypeAdapter, ValidationError

from repro.errors import SettingError

MAX_COUNT = 10**15
"""Far enough below 2**63 that a count times a frame skip fits in an int64."""
MAX_WIDTH = 16_384

PositiveInt = Annotated[int, Interval(ge=1, le=MAX_COUNT)]
NonNegativeInt = Annotated[int, Interval(ge=0, le=MAX_COUNT)]
Width = Annotated[int, Interval(ge=1, le=MAX_WIDTH)]
"""The features or channels of one network layer."""
WidthOrZero = Annotated[int, Interval(ge=0, le=MAX_WIDTH)]
RepeatCount = Annotated[int, Interval(ge=1, le=10_000)]
"""Repetitions within one training iteration, which a stop request cannot interrupt."""
ThreadCount = Annotated[int, Interval(ge=1, le=1024)]
PositiveFloat = Annotated[float, Gt(0)]
NonNegativeFloat = Annotated[float, Ge(0)]
Fraction = Annotated[float, Interval(ge=0, le=1)]
PositiveFraction = Annotated[float, Interval(gt=0, le=1)]
Skip = Annotated[int, Interval(ge=1, le=64)]
Channels = Annotated[tuple[Width, ...], Len(1, 8)]
Seed = Annotated[int, Interval(ge=0, lt=2**63)]

T = TypeVar("T")
_PYDANTIC_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)


def validate(dataclass_type: type[T], values: Mapping[str, Any]) -> T:
    """Build a `dataclass_type` from `values`, or raise a `SettingError` that names each invalid setting."""
    try:
        return _build_adapter(dataclass_type).validate_python([values])[0]  # type: ignore[arg-type]
    except ValidationError as error:
        raise SettingError("\n".join(_format_error(detail, values) for detail in error.errors())) from None


@cache
def _build_adapter(dataclass_type: type) -> TypeAdapter[list[Any]]:
    """Return a validator for a list of `dataclass_type`, because pydantic rejects `config` for a bare dataclass."""
    return TypeAdapter(list[dataclass_type], config=_PYDANTIC_CONFIG)  # type: ignore[valid-type]


def _format_error(detail: Any, values: Any) -> str:
    """Return the message for one pydantic error, with the dotted key of the setting in `values`."""
    keys = []
    for key in detail["loc"][1:]:
        # For a union that is discriminated by `name`, pydantic inserts that name into the error's location.
        if not isinstance(values, Mapping) or key != values.get("name"):
            keys.append(str(key))
            values = values.get(key) if isinstance(values, Mapping) else None
    name = ".".join(keys)
    if detail["type"] in ("union_tag_invalid", "union_tag_not_found"):
        return f"Bad setting {name}.name: select the config group, as in {name}=NAME. `repro list` shows the names."
    if detail["type"] == "value_error":
        return str(detail["ctx"]["error"])
    if detail["type"] == "unexpected_keyword_argument":
        return f"Unknown setting '{name}'."
    if detail["type"] == "missing":
        return f"The setting '{name}' is missing."
    value = str(detail["input"])
    value = value if len(value) <= 80 else f"{value[:80]}..."
    return f"Bad setting {name}={value}: {detail['msg'][0].lower()}{detail['msg'][1:]}."


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of the nested mapping `tree` by dotted key, each starting with `prefix`."""
    flat = {}
    for key, value in tree.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value})
    return flat
