"""Finds a table's header, and decides what each column holds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

import regex
from openpyxl.utils import get_column_letter

from faceroll.names import build_search_key
from faceroll.transfer.spreadsheet.table import SpreadsheetError, TableRow

MAX_HEADER_ROW_COUNT = 50  # the header is among this many non-empty rows

Role = Literal[
    "id", "name", "first_name", "last_name", "photo", "consent", "expiry", "metadata", "ignored"
]


@lru_cache(maxsize=1024)
def build_heading_key(heading: str) -> str:
    """Ignore letter case, accents, punctuation and a remark such as "(DD/MM/YYYY)"."""
    heading = regex.sub(r"(?<=\S)\s*\([^()]*\)\W*$", "", heading).replace("#", "no")
    return regex.sub(r"[\W_]", "", build_search_key(heading))


def _build_keys(headings: str, suffixes: str = "") -> set[str]:
    return {
        build_heading_key(heading + suffix)
        for heading in headings.split(",")
        for suffix in suffixes.split(",")
    }


_ID_SUFFIXES = "id,id number,no,nr,num,number,code,ref"
# Headings of a name column that are also common as values and as titles.
PERSON_TYPE_KEYS = _build_keys("employee,person,staff member,student")
# For each role, the headings in order of preference.
HEADING_KEYS: dict[Role, list[set[str]]] = {
    "id": [
        _build_keys("external id"),
        _build_keys("employee,emp,staff,personnel,person,worker,student,member", _ID_SUFFIXES)
        | _build_keys("id,Personalnummer,Personalnr,matricule,matricola,personeelsnummer"),
        _build_keys("payroll,badge,user", _ID_SUFFIXES) | _build_keys("id number,id no"),
    ],
    "name": [
        _build_keys("full,employee,staff,person,student,member,worker", "name")
        | _build_keys("nom complet,nombre completo,nome completo"),
        _build_keys("name,nom,nombre,nome,naam,display name"),
        PERSON_TYPE_KEYS,
    ],
    "first_name": [_build_keys("first name,given name,given names,forename,first,Vorname,prénom")],
    "last_name": [
        _build_keys("last name,family name,surname,last,Nachname,apellido,apellidos,cognome")
    ],
    "photo": [
        _build_keys("photo,photograph,picture,image,headshot,foto", ",file,file name,path,name"),
        _build_keys("file,file name"),
    ],
    "consent": [
        _build_keys("consent", "date,given at,given on,signed on")
        | _build_keys("date of consent,consented on,consented at"),
        _build_keys("consent,consent given,consent signed,Einwilligung,consentement"),
    ],
    "expiry": [_build_keys("expires at,erase on,erase at,erasure date,delete on,deletion date")],
}
# These may be about a contract, a visa or a badge, so they do not schedule an erasure.
UNCLEAR_EXPIRY_KEYS = _build_keys("expiry,expires,expiration", ",date,on")


class Column(NamedTuple):
    position: int
    heading: str
    role: Role

    @property
    def letter(self) -> str:
        return get_column_letter(self.position + 1)


@dataclass(frozen=True)
class ColumnMapper:
    """`overrides` has the headings that flags give for a role. An empty list disables the role."""

    overrides: Mapping[Role, Sequence[str]] = field(default_factory=dict)

    def score_header(self, row: TableRow) -> tuple[int, int]:
        """Return the counts of recognized roles and of cells, or zeros if `row` is no header."""
        roles = {role for role in HEADING_KEYS if self._find_positions(row, role)}
        if roles & {"id", "name", "first_name", "last_name"}:
            return len(roles), len(row.cells)
        return 0, 0

    def find_header(self, rows: Sequence[TableRow]) -> TableRow | None:
        candidates = [row for row in rows[:MAX_HEADER_ROW_COUNT] if any(self.score_header(row))]

        def rank_row(row: TableRow) -> tuple[int, bool, int]:
            role_count, cell_count = self.score_header(row)
            keys = {build_heading_key(cell.text) for cell in row.cells.values()}
            return role_count, keys.isdisjoint(PERSON_TYPE_KEYS), cell_count

        return max(candidates, key=rank_row, default=None)

    def map_columns(self, header: TableRow, rows: Sequence[TableRow]) -> list[Column]:
        """Return the columns in order, except that the parts of the name are in joining order."""
        roles: dict[int, Role] = {}
        for role, flag_values in self.overrides.items():
            for heading in flag_values:
                if not (positions := _match_heading(header, heading)):
                    raise SpreadsheetError(
                        f"no column is headed {heading!r}. The header is {format_row(header)}"
                    )
                if role != "ignored":
                    _check_single_column(header, positions, role)
                roles |= dict.fromkeys(positions, role)
        for role in HEADING_KEYS:
            flag_role = "name" if role.endswith("name") else role
            if flag_role not in self.overrides:
                positions = self._find_positions(header, role, set(roles))
                _check_single_column(header, positions, flag_role)
                roles |= dict.fromkeys(positions, role)
        name_positions = _select_name_positions(roles, rows)
        roles = {position: role for position, role in roles.items() if not role.endswith("name")}
        roles |= dict.fromkeys(name_positions, "name")

        positions = sorted({position for row in (header, *rows) for position in row.cells})
        ordered_names = iter(name_positions)
        positions = [next(ordered_names) if p in name_positions else p for p in positions]
        headings = [" ".join(header.get_cell(position).text.split()) for position in positions]
        heading_counts = Counter(headings)
        columns = []
        for position, heading in zip(positions, headings, strict=True):
            column = Column(position, heading, roles.get(position, "metadata"))
            if not heading:
                column = column._replace(role="ignored")
            elif heading_counts[heading] > 1:
                column = column._replace(heading=f"{heading} ({column.letter})")
            columns.append(column)
        return columns

    def _find_positions(
        self, row: TableRow, role: Role, taken: set[int] | None = None
    ) -> list[int]:
        if role in self.overrides:
            return [p for heading in self.overrides[role] for p in _match_heading(row, heading)]
        keys = {
            p: build_heading_key(c.text) for p, c in row.cells.items() if p not in (taken or ())
        }
        matches = ([p for p in sorted(keys) if keys[p] in tier] for tier in HEADING_KEYS[role])
        return next(filter(None, matches), [])


def format_row(row: TableRow) -> str:
    texts = ", ".join(repr(cell.text[:40]) for cell in row.cells.values())
    return f"row {row.number}: {texts[:400]}"


def _match_heading(row: TableRow, heading: str) -> list[int]:
    """Prefer the exact heading, which tells "Name (legal)" from "Name (preferred)"."""
    key = build_heading_key(heading)
    return [p for p, cell in row.cells.items() if cell.text == heading.strip()] or [
        p for p, cell in row.cells.items() if key and build_heading_key(cell.text) == key
    ]


def _check_single_column(header: TableRow, positions: list[int], role: str) -> None:
    if len(positions) > 1:
        headings = " and ".join(repr(header.cells[position].text) for position in positions)
        raise SpreadsheetError(
            f"row {header.number}: the columns {headings} could each be the {role}. "
            f"Choose with --{role}-column HEADING, or rename one"
        )


def _select_name_positions(roles: dict[int, Role], rows: Sequence[TableRow]) -> list[int]:
    names, first_names, last_names = (
        [position for position in roles if roles[position] == role]
        for role in ("name", "first_name", "last_name")
    )
    parts = first_names + last_names
    if not names:
        return parts if len(parts) == 2 else []
    if not parts:
        return names
    # Beside "Vorname" or "Surname", "Name" holds the full name or the other part of it.
    # Beside both parts, "Employee" may hold a number.
    pairs = [(_get_words(row, names[0]), _get_words(row, parts[-1])) for row in rows]
    if 2 * sum(part < name for name, part in pairs if part) > sum(bool(part) for _, part in pairs):
        return names
    return parts if len(parts) == 2 else first_names + names + last_names


def _get_words(row: TableRow, position: int) -> set[str]:
    return set(regex.findall(r"\w+", build_search_key(row.get_cell(position).text)))
