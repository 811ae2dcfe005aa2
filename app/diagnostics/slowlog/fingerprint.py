"""Reduce a statement to its shape, spelled as pt-query-digest spells it, in time linear in its length."""

import re
from functools import lru_cache
from itertools import islice

_FLAGS = re.ASCII | re.DOTALL
_CACHED_CHARS = 1024
_NESTED_SELECTS = 32

# A group that repeats possessively is atomic too: before Python 3.11.5, a plain one keeps what its failed turn read.
# A string or comment that never closes runs to the end, so that no pattern tries the same text twice.
_STRING = r"""'[^'\\]*+(?>\\.?[^'\\]*+)*+'?|"[^"\\]*+(?>\\.?[^"\\]*+)*+"?"""
_COMMENT = r"/\*(?!!).*?(?:\*/|\Z)|--[^\n]*|\#[^\n]*"
_STRINGS = re.compile(_STRING, _FLAGS)
_STRINGS_AND_COMMENTS = re.compile(f"{_STRING}|{_COMMENT}", _FLAGS)

_ROW_BREAK = r"\s*+,\s*+\("
_OPENING = re.compile(
    rf"""
      (?P<dump> (?-i:SELECT[ ]/\*!40001[ ]SQL_NO_CACHE[ ]\*/[ ]\*[ ]FROM[ ]`) )
    | \#[ ] (?P<admin> administrator[ ]command:[ ].* )
    | \s*+ (?P<call> call\s++[^\s(]++ ) \(
    | (?P<first_row> (?:insert|replace) (?:[ ]ignore)? \s++ into
        (?> [^'"v]++ | {_STRING} | v(?!alues\s*+\() )*+ values
        (?> [^'")]++ | {_STRING} | \)(?!{_ROW_BREAK}) )*+ \) )
    """,
    _FLAGS | re.IGNORECASE | re.VERBOSE,
)
_TOOLKIT_TAG = re.compile(r"/\*\w++\.\w++:\d/\d\*/", _FLAGS)
_DIGITS = re.compile(r"[0-9][0-9]*")
_USE = re.compile(r"use \S+", _FLAGS | re.IGNORECASE)
_BOOLEAN = re.compile(r"\b(?:true|false)\b", _FLAGS | re.IGNORECASE)
# Digits in names go too, which puts the shards orders_01 and orders_02 in one class.
_NUMBER = re.compile(r"[-+\d](?:(?<=\b0)x[\da-fA-F]+)?[-+.\da-fx]*", _FLAGS)
_LITERAL_PREFIX = re.compile(r"[.bx]\?")
_SPACE = re.compile(r"[\t\n\f\r ]+")
_NULL = re.compile(r"\bnull\b", _FLAGS)
_LIST = re.compile(r"\b(in|values?)(?>[ ,]*+\([ ,?]*+\))++", _FLAGS)
_UNION = re.compile(r"( union(?: all)?) ")
_SELECT = re.compile(r"\bselect ", _FLAGS)
_PAGE = re.compile(r"\blimit \?(?:, ?| offset )\?", _FLAGS)
_ASCENDING = re.compile(r" asc\b", _FLAGS)


def fingerprint(statement: str) -> str:
    """Return the statement in lower case, with `?` for each value, `(?+)` for each list, and no comments."""
    if opening := _OPENING.match(statement):
        match opening.lastgroup:
            case "dump":
                return "mysqldump"
            case "admin":
                return opening["admin"]
            case "call":
                return opening["call"].lower()
        statement = opening["first_row"]
    if "/*" in statement or "--" in statement or "#" in statement:
        if _TOOLKIT_TAG.search(statement):
            return "percona-toolkit"
        masked = _STRINGS_AND_COMMENTS.sub(_mask, statement)
    else:
        masked = _STRINGS.sub("?", statement)
    # Without their strings and digits most statements have been seen before.
    masked = _DIGITS.sub("0", masked)
    return _cached_shape(masked) if len(masked) <= _CACHED_CHARS else _shape(masked)


def ends_inside_string(text: str) -> bool:
    """Tell whether a string is still open at the end of some SQL."""
    return not _STRINGS_AND_COMMENTS.sub("", text + " \n;").endswith(";")


def _mask(token: re.Match[str]) -> str:
    return "?" if token[0][0] in "'\"" else ""


def _shape(text: str) -> str:
    if _USE.fullmatch(text):
        return "use ?"
    text = _LITERAL_PREFIX.sub("?", _NUMBER.sub("?", _BOOLEAN.sub("?", text)))
    text = _SPACE.sub(" ", text.lstrip().removesuffix("\n")).lower()
    text = _LIST.sub(r"\1(?+)", _NULL.sub("?", text))
    text = _PAGE.sub("limit ?", _fold_unions(text), count=1)
    before, order_by, after = text.partition("order by ")
    return before + order_by + _ASCENDING.sub("", after)


_cached_shape = lru_cache(maxsize=4096)(_shape)


def _fold_unions(text: str) -> str:
    """Write a SELECT that a UNION repeats once, followed by `/*repeat union*/`."""
    pieces = _UNION.split(text)
    folded, current, repeated = [], pieces[0], ""
    for union, branch in zip(pieces[1::2], pieces[2::2], strict=True):
        if not (repeated and branch.startswith(repeated)):
            repeated = _repeated_select(current, branch)
            folded.append(current if repeated else f"{current}{union} ")
        if repeated:
            current = f" /*repeat{union}*/{branch[len(repeated) :]}"
            repeated = repeated if branch == repeated else ""
        else:
            current = branch
    return "".join(folded) + current


def _repeated_select(left: str, right: str) -> str:
    """Return the longest SELECT that ends `left` and opens `right`, or nothing."""
    endings = (left[found.start() :] for found in islice(_SELECT.finditer(left), _NESTED_SELECTS))
    return next(filter(right.startswith, endings), "")
