"""Decodes photos that arrive as base64 text, including text that URL encoding has altered."""

import binascii
import re

from faceroll.errors import ServiceError

MAX_HEADER_BYTES = 256
URL_PATTERN = re.compile(rb"\s*(data(:|%3a)|https?://)", re.IGNORECASE)
# An ASCII PGM or PPM file also starts with only these characters.
BASE64_PREFIX_PATTERN = re.compile(rb"(?!P[1-7]\s)[\w+/%\s-]{64}")
# unquote_to_bytes would allocate an object for each escape.
PERCENT_ESCAPES = {
    template % code: bytes([code]) for code in b"+/=:;, \r\n" for template in (b"%%%02X", b"%%%02x")
}
LINE_LENGTHS = (64, 76)  # PEM and MIME
URLSAFE_TO_STANDARD = bytes.maketrans(b"-_", b"+/")


def decode_base64_image(text: bytes, index: int) -> bytes:
    """Decode either alphabet, or a data URL. `index` is the photo's index in the request."""
    text = text.lstrip()
    if text.startswith((b"http://", b"https://")):
        detail = "URLs are never fetched. Send the photo's content."
        raise ServiceError("unreadable_image", detail, photo=index)
    if b"%" in text:
        for escape, character in PERCENT_ESCAPES.items():
            text = text.replace(escape, character)
    if (header_end := text.find(b",", 0, MAX_HEADER_BYTES)) >= 0:
        if not text[:header_end].lower().endswith(b"base64"):
            raise _make_base64_error(index)
        text = text[header_end + 1 :].lstrip()
    if _has_spaces_for_plus_signs(text):
        text = text.replace(b" ", b"+")
    text = text.translate(URLSAFE_TO_STANDARD, delete=b" \t\r\n\"'")
    text, _, padding = text.partition(b"=")
    if padding.strip(b"=+"):
        raise _make_base64_error(index)
    if len(text) % 4 == 1:
        text = text.removesuffix(b"+")  # a trailing space
    try:
        return binascii.a2b_base64(text + b"=" * (-len(text) % 4), strict_mode=True)
    except binascii.Error:
        raise _make_base64_error(index) from None


def is_base64_text(content: bytes) -> bool:
    """Return whether a multipart field or raw body starts like base64 or a URL."""
    return any(p.match(content, 0, MAX_HEADER_BYTES) for p in (URL_PATTERN, BASE64_PREFIX_PATTERN))


def _has_spaces_for_plus_signs(text: bytes) -> bool:
    """Form decoding turns every `+` into a space; a shell turns line breaks into spaces."""
    if b" " not in text or any(character in text for character in b"+-_"):
        return False
    return all(text[length :: length + 1].strip() for length in LINE_LENGTHS)


def _make_base64_error(index: int) -> ServiceError:
    return ServiceError("unreadable_image", "The photo is not valid base64.", photo=index)
