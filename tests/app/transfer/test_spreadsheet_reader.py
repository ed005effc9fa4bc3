"""Spreadsheets as Excel saves them are read correctly, or refused with the row and the cause."""

import csv
from datetime import UTC, date, datetime
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

from faceroll.csv_output import encode_csv
from faceroll.transfer.spreadsheet.columns import ColumnMapper
from faceroll.transfer.spreadsheet.deletion import select_people
from faceroll.transfer.spreadsheet.photos import match_photos
from faceroll.transfer.spreadsheet.reader import ReadOptions, read_spreadsheet
from faceroll.transfer.spreadsheet.table import SpreadsheetError

CLEAN_TEXT = """Employee ID,Name,Consent date,Team
007,José García,2026-03-14,R&D
010,Zoë Åberg,2026-02-01,
"""


@pytest.fixture
def read(tmp_path):
    def read_content(content, overrides=None, **options):
        path = tmp_path / "staff"
        if isinstance(content, Workbook):
            content.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_spreadsheet(path, ReadOptions(ColumnMapper(overrides or {}), **options))

    return read_content


def build_workbook(*rows):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_TEXT,
        CLEAN_TEXT.encode("utf-8-sig"),
        CLEAN_TEXT.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN_TEXT.replace(",", ";").encode("cp1252"),
        CLEAN_TEXT.replace("\n", "\r"),
        "sep=;\n" + CLEAN_TEXT.replace(",", ";"),
        "Staff, March, 2026\nName;Jo\n;;;\n"
        + CLEAN_TEXT.replace(",", ";").replace("\n", "\n;;;\n"),
        CLEAN_TEXT.replace("2026-03-14", "14.03.2026").replace("2026-02-01", "1.2.26"),
        CLEAN_TEXT.replace("2026-03-14", "3/14/2026 0:00").replace("2026-02-01", "2/1/2026"),
        CLEAN_TEXT.replace("2026-03-14", "14-Mar-26").replace("2026-02-01", '"February 1, 2026"'),
        CLEAN_TEXT.replace("007", '="007"').replace("010", "'010"),
        CLEAN_TEXT.replace("Name", "First name,SURNAME").replace(" G", ",G").replace(" Å", ",Å"),
        "Personalnummer;Name;Vorname;Einwilligung;Team\n"
        "007;García;José;14.03.2026;R&D\n010;Åberg;Zoë;01.02.2026\n",
    ],
    ids=range(13),
)
def test_each_form_reads_as_the_clean_file(read, content):
    assert [(r.external_id, r.name, r.consent_time, r.metadata) for r in read(content).rows] == [
        ("007", "José García", datetime(2026, 3, 14, tzinfo=UTC), {"Team": "R&D"}),
        ("010", "Zoë Åberg", datetime(2026, 2, 1, tzinfo=UTC), {}),
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("ID,Name\n1,A\n\n1,B\n", "row 4: the id '1' is also in row 2"),
        ("Name\nAda\nADA\n", "row 3: the name 'ADA' is also in row 2"),
        ("ID,Name\n1.23E+11,A\n", "row 2: the id '1.23E+11' was reformatted as a number"),
        ("ID,Name\n#N/A,A\n", "row 2: the id is the Excel error #N/A"),
        ("ID,Name,Consent\n1,A,01/02/2026\n", "row 2: the consent date '01/02/2026' is ambiguous"),
        ("ID,Name,Consent\n1,A,13/02/2026\n2,B,02/13/2026\n", "the month first, but row 2 the day"),
        ("ID,Name,Consent\n1,A,No\n", "row 2: the consent date 'No' is not a date"),
        ("ID,Name,Consent\n1,A,46030\n", "serial number of a date"),
        ("ID,Name,Consent\n1,A,March 2026\n", "is not a date"),
        ("ID,Name,Consent\n1,A,2026-13-01\n", "is not a date"),
        ("ID,Name,Consent\n1,A,2999-01-01\n", "is in the future"),
        ("ID,Name,Team\n1,Smith, John,Sales\n", "row 2 has a value beyond the last heading"),
        ('ID,Name\n1,"Ada\n2,Bob\n', "row 2 has an unbalanced quotation mark"),
        ("ID,Staff no,Name\n1,2,A\n", "Choose with --id-column"),
        ("1,Ada\n", "no row has a heading"),
        ("ID,Name\n", "no rows below the header"),
        ("", "it is empty"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "Excel 97-2003 (.xls) or password-protected"),
        (b"PK\x03\x04" + bytes(600), "the workbook is damaged"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_doubtful_file_is_refused_with_the_cause(read, content, expected):
    with pytest.raises(SpreadsheetError) as caught:
        read(content)
    assert expected in caught.value.problems[0]


def test_limits_and_other_packages_are_named(read, tmp_path):
    with pytest.raises(SpreadsheetError, match="more than 50,000 rows"):
        read("ID\n" + "1\n" * 50_000)
    for member, size, expected in (
        ("mimetype", 1, "ods"),
        ("xl/workbook.xml", 51 << 20, "unpacks"),
    ):
        with ZipFile(tmp_path / "package", "w", ZIP_DEFLATED) as package:
            package.writestr(member, bytes(size))
        with pytest.raises(SpreadsheetError, match=expected):
            read((tmp_path / "package").read_bytes())


@pytest.mark.parametrize(
    "content",
    [
        "Employee,First name,Last name\nE1,Ada,King\n",
        "Name,First name\nAda King,Ada\n",
        "Name,Surname\nAda,King\n",
        "Name,First name,Last name\nAda King,Augusta,King\n",
    ],
)
def test_the_name_is_the_full_name(read, content):
    assert read(content).rows[0].name == "Ada King"


def test_a_value_that_resembles_a_heading_is_not_the_header(read):
    workbook = build_workbook(["Name", "Type"], ["Ada", "Employee", "a note"], ["Bob", "Student"])
    assert [row.name for row in read(workbook).rows] == ["Ada", "Bob"]


def test_flags_override_the_headings(read):
    text = "ID,Kod,Efternavn,Fornavn,OK,Expiry,Pay\n1,1042.0,Ng,Al,01/02/2026,2040-01-31,9\n"
    overrides = {"id": ["kod"], "name": ["Fornavn", "Efternavn"], "consent": ["OK"]}
    [row] = read(text, overrides | {"ignored": ["Pay"]}, date_order="mdy").rows
    assert (row.external_id, row.name, row.consent_time.month) == ("1042", "Al Ng", 1)
    assert (row.expires_at, row.metadata) == (None, {"ID": "1", "Expiry": "2040-01-31"})
    [row] = read(text, overrides | {"expiry": ["Expiry"]}, date_order="dmy").rows
    assert (row.consent_time.month, row.expires_at.year) == (2, 2040)
    assert read("Name\nŁukasz\n".encode("cp1250"), encoding="cp1250").rows[0].name == "Łukasz"


def test_workbook_cells_read_as_excel_shows_them(read):
    workbook = build_workbook(
        ["Staff"],
        ["ID", "Name", "Consent date", "Team"],
        [7, "A", date(2026, 2, 1), "Sales"],
        [42, "B"],
        [1042.0, "C", None, 0.1 + 0.2],
        [123456789012, "D"],
        [12345, "E"],
    )
    sheet = workbook.active
    formats = ("00000", '"E"0000', "#,##0.00", "0.00E+00", r"000\-000")
    for number, number_format in enumerate(formats, 3):
        sheet.cell(number, 1).number_format = number_format
    sheet.merge_cells("D3:D4")
    sheet["XFD1048576"].number_format = "0"
    rows = read(workbook).rows
    assert [row.external_id for row in rows] == [
        "00007",
        "E0042",
        "1042",
        "123456789012",
        "012-345",
    ]
    assert rows[0].consent_time == datetime(2026, 2, 1, tzinfo=UTC)
    assert [row.metadata["Team"] for row in rows[:3]] == ["Sales", "Sales", "0.3"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[1234567890123450000, "A"]], "reformatted as a number"),
        ([[date(2026, 3, 1), "A"]], "reformatted as a date"),
        ([[1, "A", date(2026, 1, 2)], [2, "B", "13/02/2026"]], "swapped day and month"),
    ],
)
def test_values_that_excel_changed_are_refused(read, rows, expected):
    with pytest.raises(SpreadsheetError, match=expected):
        read(build_workbook(["ID", "Name", "Consent date"], *rows))


def test_the_sheet_is_selected_only_if_it_is_the_one_list(read):
    workbook = build_workbook(["Read me first"])
    for title in ("Staff", "Leavers"):
        sheet = workbook.create_sheet(title)
        sheet.append(["Name"])
        sheet.append([f"Ada of {title}"])
        assert read(workbook, sheet_name=title.upper()).rows[0].name == f"Ada of {title}"
    with pytest.raises(SpreadsheetError, match="'Staff', 'Leavers'"):
        read(workbook)
    workbook["Leavers"].sheet_state = "hidden"
    assert read(workbook).rows[0].name == "Ada of Staff"


def test_a_filtered_list_is_refused_for_deletion(read):
    workbook = build_workbook(["ID"], ["1"], ["2"])
    workbook.active.row_dimensions[3].hidden = True
    with pytest.raises(SpreadsheetError, match="row 3 is hidden"):
        select_people(read(workbook), [], ignore_missing=True)


def test_photos_are_matched_only_when_unique(read, tmp_path):
    directory = tmp_path / "photos"
    (directory / "sub").mkdir(parents=True)
    for name in [
        "e1.JPG",
        "garcia_jose.png",
        "E3.jpg",
        "E3.png",
        "Al Ng.jpg",
        "E6 Bo Li.jpg",
        "sub/X.jpg",
        "y.jpg",
        "Cy Wu.jpg",
        "../outside.jpg",
    ]:
        (directory / name).touch()
    rows = read(
        "ID,Name,Photo\nE1,A\nE2,José García\nE3,C\nE4,Al Ng\nE5,Al Ng\nE6,Bo Li\nE7,G,SUB\\x\n"
        f"E8,H,../outside.jpg\nE9,I,{tmp_path}/outside.jpg\n"
        "E10,J,y.jpg\nE11,K,Y\nE12,Cy Wu\nE13,M\n"
    ).rows
    matches = match_photos(rows, directory, other_names=["Cy Wu"])
    file_names = {number: path.name for number, path in matches.paths.items()}
    assert file_names == {2: "e1.JPG", 3: "garcia_jose.png", 7: "E6 Bo Li.jpg", 8: "X.jpg"}
    for expected, numbers in {
        "several photos match: E3.jpg, E3.png": [4],
        "another person has this name": [5, 6, 13],
        "outside the --photos directory": [9, 10],
        "another row has the same photo": [11, 12],
        "no photo found": [14],
    }.items():
        assert sorted(n for n, text in matches.problems.items() if expected in text) == numbers
    assert len(matches.unused) == 5


def test_a_written_csv_keeps_text_as_text(tmp_path):
    expected = {
        "=1+1": "'=1+1",
        " @SUM(A1)": "' @SUM(A1)",
        "-2": "'-2",
        "a;=1+1": "a;'=1+1",
        '1"&A1&"': '1"&A1&"',
        "007": '="007"',
        "1E5": '="1E5"',
        "MAR1": '="MAR1"',
        "true": '="true"',
        "Zoë": "Zoë",
    }
    (tmp_path / "report.csv").write_bytes(encode_csv(list(expected), []))
    text = (tmp_path / "report.csv").read_text("utf-8")
    assert text[0] == "\ufeff"
    assert next(csv.reader([text[1:]])) == list(expected.values())
