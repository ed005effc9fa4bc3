import pytest

from faceroll.transfer.file_names import parse_file_name, select_person_name


def test_numbers_separators_and_copy_suffixes_share_a_group():
    stems = "john_smith_2", "John Smith 03", "john-smith", "John_Smith_0001", "JOHN SMITH - 4 (2)"
    assert {parse_file_name(stem).group_key for stem in stems} == {"john smith"}


def test_ids_and_attached_digits_have_their_own_groups():
    stems = "E1042", "E1043", "EMP-1042", "EMP-1043", "p1", "p12", "007", "7", "24-1", "24_1", "_1"
    assert len({parse_file_name(stem).group_key for stem in stems}) == len(stems)


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        (["john-smith", "john_smith_2", "John Smith 03"], "John Smith"),
        (["Jean-Luc_Picard_1", "Jean-Luc_Picard_2"], "Jean-Luc Picard"),
        (["John_Smith_0001"], "John Smith"),
        (["Agent 47", "Agent 47 (2)"], "Agent 47"),
        (["mary_k"], "mary_k"),
        (["Front Desk 01"], "Front Desk 01"),
    ],
)
def test_person_name_is_the_most_readable_spelling(stems, expected):
    assert select_person_name(map(parse_file_name, stems)) == expected
