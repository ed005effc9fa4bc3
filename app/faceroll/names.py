"""Validation and comparison of the names of people, collections and keys."""

import unicodedata

import regex
from anyascii import anyascii

from faceroll.errors import ServiceError

MAX_NAME_LENGTH = 200

# Applied in order to decomposed, case-folded text. Stored keys depend on these rules, so a change
# needs a migration that recomputes them.
MATCH_KEY_RULES = (
    (regex.compile(r"[\p{Default_Ignorable_Code_Point}\N{BRAILLE PATTERN BLANK}]"), ""),
    (regex.compile(r"[`\u2018\u2019\u201b\u2032\u02b9\u02bb\u02bc\ua78c]"), "'"),
    (regex.compile(r"\p{Dash}"), "-"),
    # Capitals lose Turkish's distinction of dotted and dotless i, and Greek's accents.
    (regex.compile(r"\u0131|i\u0307"), "i"),
    (regex.compile(r"(?<=\p{Greek})\p{Mn}+"), ""),
)
DIACRITIC_PATTERN = regex.compile(r"\p{Block=Combining_Diacritical_Marks}")
LATIN_PATTERN = regex.compile(r"\p{Latin}+")


def normalize_name(name: str, *, may_be_invisible: bool = False) -> str:
    """Return the trimmed NFC form, or raise `invalid_name`."""
    name = unicodedata.normalize("NFC", name.strip())
    if not 1 <= len(name) <= MAX_NAME_LENGTH:
        detail = f"A name must have 1 to {MAX_NAME_LENGTH} characters, got {len(name)}."
        raise ServiceError("invalid_name", detail)
    if has_control_characters(name):
        raise ServiceError("invalid_name", "A name must not contain control characters.")
    if not may_be_invisible and not build_match_key(name):
        raise ServiceError("invalid_name", "A name must have a visible character.")
    return name


def has_control_characters(text: str) -> bool:
    """Return whether `text` has a control character or a lone surrogate."""
    return any(unicodedata.category(character) in ("Cc", "Cs") for character in text)


def casefold_name(name: str) -> str:
    """Return the canonical caseless form, with each run of whitespace as one space."""
    name = " ".join(name.split())
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


def build_match_key(name: str) -> str:
    """Return a key that is equal for names that look the same, in any letter case."""
    # NFKD would turn an acute accent that is typed as an apostrophe into a space and a mark.
    key = unicodedata.normalize("NFKD", name.replace("\N{ACUTE ACCENT}", "'"))
    key = unicodedata.normalize("NFKD", key.casefold())
    for pattern, replacement in MATCH_KEY_RULES:
        key = pattern.sub(replacement, key)
    return unicodedata.normalize("NFC", " ".join(key.split()))


def build_search_key(text: str) -> str:
    """Return the match key without diacritics, and with Latin letters such as ł and ø in ASCII."""
    key = DIACRITIC_PATTERN.sub("", unicodedata.normalize("NFD", build_match_key(text)))
    return LATIN_PATTERN.sub(lambda match: anyascii(match[0]), unicodedata.normalize("NFC", key))
