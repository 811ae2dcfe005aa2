"""Find the table in a CSV file: its separator, its header, and which column holds what."""

import csv
import difflib
import io
import unicodedata
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from app.domain.errors import Invalid

MAX_ROWS = 100_000
_MAX_COLUMNS = 1000
_HEADER_WITHIN_ROWS = 50
_SEPARATORS = ",;\t|"
_SYNONYMS = {
    "id": "sale saleid slug handle",
    "title": "name product productname producttitle item itemname",
    "sku": "productsku productcode itemcode articlenumber",
    "price": "saleprice unitprice",
    "price_minor": "pricecents priceincents",
    "currency": "currencycode",
    "stock": "quantity qty units inventory totalstock",
    "per_buyer_limit": "limit buyerlimit limitperbuyer maxperbuyer limitpercustomer maxpercustomer",
    "hold_s": "holdsec holdseconds",
    "hold_minutes": "holdmin holdmins",
    "grace_s": "gracesec graceseconds",
    "starts_at": "start starts startat starttime startdate",
    "ends_at": "end ends endat endtime enddate",
    "timezone": "zone tz",
    "campaign": "campaignname",
    "test": "istest",
}
_OWN_NAMES = {field.replace("_", ""): field for field in _SYNONYMS}
_FIELDS = _OWN_NAMES | {name: field for field, names in _SYNONYMS.items() for name in names.split()}


class Fault(Struct, order=True):
    """Rows and columns are numbered and lettered as a spreadsheet shows them."""

    row: int
    column: str  # such as `D (Price)`, or empty
    message: str

    def __str__(self) -> str:
        return f"row {self.row}{f', column {self.column}' if self.column else ''}: {self.message}"


class Faulty(Invalid):
    def __init__(self, *faults: Fault) -> None:
        super().__init__(str(faults[0]), code="faulty_sheet")
        self.faults = sorted(faults)


class Row(Struct):
    number: int
    cells: dict[str, str]  # by field


class Table(Struct):
    columns: dict[str, str]  # each field's letter and heading
    ignored: list[str]
    rows: list[Row]
    faults: list[Fault]

    def fault(self, row: Row, field: str, message: str) -> Fault:
        return Fault(row.number, self.columns.get(field, ""), message)


def read_table(text: str) -> Table:
    """Raises `Faulty` if there is no table to be read. A row of the wrong length is among its `faults`."""
    if "\0" in text:
        raise Faulty(Fault(text.count("\n", 0, text.index("\0")) + 1, "", "has NUL bytes: save the file as CSV UTF-8"))
    number, header, records = _find_header(text)
    places, table = _read_header(number, header)
    width = max(place for place, heading in enumerate(header) if heading) + 1
    for number, cells in records:
        if not any(cells) or cells == header:
            continue
        if len(cells) < width or any(cells[len(header) :]) or any(cells[width:]):
            hint = "is the file cut off?" if len(cells) < width else "put quotes around text that holds the separator"
            table.faults.append(Fault(number, "", f"has {len(cells)} cells under {width} headings: {hint}"))
        else:
            table.rows.append(Row(number, {field: cells[place] for field, place in places.items()}))
        if len(table.rows) + len(table.faults) > MAX_ROWS:
            raise Faulty(Fault(number, "", f"is past the limit of {MAX_ROWS:,} sales in one file"))
    return table


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Spaces may follow a closing quote, which the strict reader refuses. So the end is marked, to tell an open quote.
    number, lines = 0, io.StringIO(f"{text}\n\0", newline="")
    try:
        for number, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1):
            if cells == ["\0"]:
                return
            if cells and cells[-1].endswith("\0"):
                raise Faulty(Fault(number, "", "has a quote that is never closed"))
            yield number, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise Faulty(Fault(number + 1, "", f"has a quote that is never closed, or too long a cell ({error})")) from None


def _find_header(text: str) -> tuple[int, list[str], Iterator[tuple[int, list[str]]]]:
    """The opening row that names the most fields, under whichever separator, and the records after it."""
    most, number, separator = 1, 0, ""
    for candidate in _SEPARATORS:
        try:
            for at, cells in islice(_records(text, candidate), _HEADER_WITHIN_ROWS):
                named = len({_FIELDS.get(_plain(cell)) for cell in cells[:_MAX_COLUMNS]} - {None})
                if named > most:
                    most, number, separator = named, at, candidate
        except Faulty:
            continue  # the right separator meets the fault again, after its header
    if not separator:
        raise Faulty(Fault(1, "", "no header was found: one row must name the columns, such as id,title,price,stock"))
    records = islice(_records(text, separator), number - 1, None)
    return *next(records), records


def _read_header(number: int, header: list[str]) -> tuple[dict[str, int], Table]:
    if len(header) > _MAX_COLUMNS:
        raise Faulty(Fault(number, "", f"has more than {_MAX_COLUMNS:,} columns"))
    places: dict[str, int] = {}
    labels, unknown, faults = [f"{_letters(at)} ({heading[:40]})" for at, heading in enumerate(header)], [], []
    for place, heading in enumerate(header):
        field = _FIELDS.get(_plain(heading))
        if field in places:
            faults.append(Fault(number, labels[place], f"means {field}, as column {labels[places[field]]} does"))
        elif field:
            places[field] = place
        elif heading:
            unknown.append(place)
    missing = [name for name, field in _OWN_NAMES.items() if field not in places and field not in _covered(places)]
    for place in unknown:  # to ignore a misspelt column would be to sell on terms that nobody chose
        for name in difflib.get_close_matches(_plain(header[place]), missing, 1, cutoff=0.76):
            faults.append(Fault(number, labels[place], f"looks like {_OWN_NAMES[name]}: name it so, or unlike it"))
    if "id" not in places:
        faults.append(Fault(number, "", "has no id column, which names each sale in its URL"))
    if faults:
        raise Faulty(*faults)
    return places, Table({field: labels[at] for field, at in places.items()}, [labels[at] for at in unknown], [], [])


def _covered(places: dict[str, int]) -> set[str]:
    """The fields that another spelling of the same term makes needless."""
    pairs = ({"price", "price_minor"}, {"hold_s", "hold_minutes"})
    return {field for pair in pairs if pair & places.keys() for field in pair}


def _plain(heading: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", heading[:100]).casefold()))


def _letters(place: int) -> str:
    return (_letters(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)
