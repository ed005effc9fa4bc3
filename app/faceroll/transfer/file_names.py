"""Parses the file names of top-level photos, such as `john_smith_2.jpg` and `Ada (2).jpg`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from faceroll.names import build_match_key

# Matches the suffixes of "Ada (2).jpg", "Ada - Copy (2).jpg" and "Ada copy 2.jpg".
COPY_SUFFIX_PATTERN = re.compile(r"(?<=\S)( - Copy| copy( \d{1,3})?| ?\(\d{1,3}\))+$")
# The separator is required, because the digits of "p12" are part of the name.
NUMBERED_NAME_PATTERN = re.compile(r"(?P<base>.*[^\d\s_-])[\s_-]+(?P<number>\d{1,4})")
# Matches "1042", "2024-017", "p12", "E1042" and "EMP-1042".
ID_PATTERN = re.compile(r"\d[\d_-]*|[A-Za-z]{1,3}\d{2,}|[A-Z]{1,3}[_-]\d{3,}")
SEPARATOR_PATTERN = re.compile(r"[\s_-]+")


class FileName(NamedTuple):
    stem: str  # "john_smith_2 (1)"
    original: str  # without the copy suffix: "john_smith_2"
    base: str  # also without the number: "john_smith"
    number: str | None

    @property
    def is_id(self) -> bool:
        return ID_PATTERN.fullmatch(self.original) is not None

    @property
    def group_key(self) -> str:
        """Equal for file names that may mean one person."""
        return build_match_key(self.base) if self.is_id else build_group_key(self.base)

    @property
    def is_first_of_series(self) -> bool:
        """True for `John_Smith_0001`, whose number is no part of the name even if it is alone."""
        return "_" in self.base and self.number == "0001"


def parse_file_name(stem: str) -> FileName:
    original = COPY_SUFFIX_PATTERN.sub("", stem).strip()
    match = None if ID_PATTERN.fullmatch(original) else NUMBERED_NAME_PATTERN.fullmatch(original)
    if match and build_group_key(match["base"]):
        return FileName(stem, original, match["base"], match["number"])
    return FileName(stem, original, original, None)


def build_group_key(name: str) -> str:
    """Return the match key, with underscores and hyphens as spaces."""
    return SEPARATOR_PATTERN.sub(" ", build_match_key(name)).strip()


def select_person_name(file_names: Iterable[FileName], *, is_whole_group: bool = True) -> str:
    """Return the name for one person's files: preferably one with spaces and mixed case."""
    names = list(file_names)
    is_one_name = len({build_match_key(name.original) for name in names}) == 1
    if is_one_name and not (is_whole_group and names[0].is_first_of_series):
        return names[0].original
    spellings = [" ".join(name.base.replace("_", " ").split()) or name.base for name in names]
    return min(spellings, key=lambda text: (text.islower() or text.isupper(), " " not in text))
