"""Reads stored chips in work that one damaged chip must not stop."""

import logging

from faceroll_core.imaging.alignment import decode_chip
from faceroll_core.imaging.chip import Chip
from faceroll_core.pipeline import EncodedChip

log = logging.getLogger(__name__)


def try_decode_chip(chip: EncodedChip) -> Chip | None:
    try:
        return decode_chip(chip.jpeg, chip.landmarks)
    except ValueError:
        log.warning("a stored face chip is damaged and was skipped")
        return None
