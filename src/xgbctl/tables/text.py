"""What text means, in a CSV field or a key=value directory.

A column's kind is guessed generously and then parsed strictly. So a number column with a stray word
or a currency sign is an error that names the value, and never quietly a category.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from xgbctl.tables.columns import ColumnKind

_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"]
# These could well be the names of categories, but not numbers or dates.
_MISSING_UNLESS_CATEGORY = ["None", "NaT", "na"]

_NUMBER_LIKE = (
    r"(?i)^[-+\x{2212}(']?[$€£¥]?[\s\pZ]*[-+]?"
    r"([.,]?\d[\d.,'\x{2019}\s\pZ]*(e[-+]?\d+)?|inf(inity)?)[%$€£¥)-]?$"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([T ]\d.*)?$"
)
_ZONE = r"[T ].*(Z|[-+]\d\d(:?\d\d)?)$"

EXPECTED: dict[ColumnKind, str] = {
    "number": "a plain number",
    "boolean": "true or false",
    "date": "a date written like 2024-12-31 or 2024-12-31 23:59:00",
}


class BadValueError(Exception):
    def __init__(self, index: int) -> None:
        self.index = index


def infer(values: pa.Array) -> ColumnKind:
    present = _clean(values, _MISSING + _MISSING_UNLESS_CATEGORY).drop_null()
    if not len(present):
        return "empty"
    if _mostly(present, "(?i)^(true|false)$", share=1):
        return "boolean"
    if _mostly(present, _DATE_LIKE):
        return "date"
    return "number" if mostly_numbers(present) else "category"


def mostly_numbers(values: pa.Array) -> bool:
    return _mostly(values, _NUMBER_LIKE)


def parse(values: pa.Array, kind: ColumnKind, decimal_comma: bool) -> pa.Array:
    if kind == "category":
        return _clean(values, _MISSING)
    if kind == "number" and not decimal_comma:
        try:
            return values.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    values = _clean(values, _MISSING + _MISSING_UNLESS_CATEGORY)
    if kind == "number":
        if decimal_comma:
            # A point here would group thousands. Swapped for a comma, it is refused.
            for old, new in ((".", ";"), (",", ".")):
                values = pc.replace_substring(values, old, new)
        return _strictly(lambda some: some.cast(pa.float64()), values)
    if kind == "boolean":
        return _strictly(lambda some: some.cast(pa.bool_()), values)
    return _strictly(_timestamps, values)


def _timestamps(values: pa.Array) -> pa.Array:
    values = pc.replace_substring_regex(values, r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3")
    # Arrow parses times with a zone and times without one, but not both in one call.
    zoned = pc.match_substring_regex(values, _ZONE)
    # Microseconds reach the year 9999, which databases use for "never".
    values = pc.replace_substring_regex(values, r"(\.\d{6})\d+", r"\1")
    return pc.coalesce(
        pc.if_else(zoned, values, None).cast(pa.timestamp("us", "UTC")).cast(pa.timestamp("us")),
        pc.if_else(zoned, None, values).cast(pa.timestamp("us")),
    )


def _strictly(
    convert: Callable[[pa.Array], pa.Array], values: pa.Array, start: int = 0
) -> pa.Array:
    """Convert, or else find the first value that fails, by halving."""
    try:
        return convert(values)
    except pa.ArrowInvalid:
        if len(values) == 1:
            raise BadValueError(start) from None
    half = len(values) // 2
    return pa.concat_arrays(
        [_strictly(convert, values[:half], start), _strictly(convert, values[half:], start + half)]
    )


def _clean(values: pa.Array, missing: list[str]) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(values)
    return pc.if_else(pc.is_in(trimmed, pa.array(missing)), None, trimmed)


def _mostly(values: pa.Array, pattern: str, share: float = 0.5) -> bool:
    """Whether that share of the values, or of the distinct values, matches."""
    counts = values.value_counts()
    matches = pc.match_substring_regex(counts.field("values"), pattern)
    by_row = pc.sum(counts.field("counts").filter(matches), min_count=0).as_py()
    return bool(by_row) and (
        by_row >= share * len(values) or matches.true_count >= share * len(counts)
    )
