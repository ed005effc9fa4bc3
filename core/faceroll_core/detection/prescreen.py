"""A cheap test of whether the rotated and fine scans could find a face that the first scan missed.

YuNet responds weakly to a face that is rotated or too small. Tiles around its strongest responses
are scanned in every rotation, as one mosaic. The best of those detections, and of coarse views of
the whole image, are then centered and enlarged for a final score.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faceroll_core.detection.yunet_network import Heads, RawDetection, YuNet, decode_detections
from faceroll_core.imaging.alignment import extract_patch
from faceroll_core.imaging.geometry import make_translation
from faceroll_core.imaging.pyramid import ImagePyramid, View

# The first scan's responses.
MIN_HINT_SCORE, MAX_HINT_COUNT = 0.005, 16
MIN_CONCLUSIVE_HINT_SCORE = 0.3
HINT_TILE_SIDE, HINT_BOX_SIZE = 32, 32  # a weak response overestimates the size of the face
# Detections in the mosaic of hints, and in the coarse views.
MIN_PROPOSAL_SCORE = 0.1
MAX_MOSAIC_PROPOSAL_COUNT, MAX_COARSE_PROPOSAL_COUNT = 6, 4
MIN_CONCLUSIVE_PROPOSAL_SCORE = 0.5
PROPOSAL_TILE_SIDE, PROPOSAL_BOX_SIZE = 64, 42
MIN_FINAL_SCORE = 0.4


class Proposal(NamedTuple):
    detection: RawDetection  # in image coordinates
    quarter_turns: int  # of the view in which it was detected


class Prescreen:
    def __init__(self, yunet: YuNet, max_level_side: int) -> None:
        """No pyramid level is decoded beyond the first that has a long side of `max_level_side`."""
        self._yunet = yunet
        self._max_level_side = max_level_side

    def may_contain_face(
        self, image: ImagePyramid, view: View, heads: Heads, coarse_views: Sequence[View]
    ) -> bool:
        """`heads` is the output for `view`. `coarse_views` are indexed by their quarter turns."""
        hints = [
            hint.apply_transform(view.to_image)
            for hint in decode_detections(heads, MIN_HINT_SCORE, MAX_HINT_COUNT)
        ]
        if any(hint.score >= MIN_CONCLUSIVE_HINT_SCORE for hint in hints):
            return True
        proposals = self._scan_hints(image, hints) + self._scan_coarse_views(coarse_views)
        if any(item.detection.score >= MIN_CONCLUSIVE_PROPOSAL_SCORE for item in proposals):
            return True
        tiles = [
            self._extract_tile(image, detection, PROPOSAL_TILE_SIDE, PROPOSAL_BOX_SIZE)
            .rotate(quarter_turns)
            .pixels
            for detection, quarter_turns in proposals
        ]
        return bool(tiles and self._yunet(np.hstack(tiles), MIN_FINAL_SCORE))

    def _scan_hints(self, image: ImagePyramid, hints: Sequence[RawDetection]) -> list[Proposal]:
        """Scan a mosaic that has one row for each hint and one column for each rotation."""
        if not hints:
            return []
        tiles = [self._extract_tile(image, hint, HINT_TILE_SIDE, HINT_BOX_SIZE) for hint in hints]
        stack = np.stack([tile.pixels for tile in tiles])
        mosaic = np.concatenate([np.rot90(stack, turns, (1, 2)) for turns in range(4)], axis=2)
        heads = self._yunet.compute_heads(mosaic.reshape(-1, *mosaic.shape[2:]))
        proposals = []
        for detection in decode_detections(heads, MIN_PROPOSAL_SCORE, MAX_MOSAIC_PROPOSAL_COUNT):
            cell = np.clip(detection.center // HINT_TILE_SIDE, 0, [3, len(tiles) - 1])
            quarter_turns, row = cell.astype(int).tolist()
            to_tile = make_translation(*(-HINT_TILE_SIDE * cell))
            to_image = tiles[row].rotate(quarter_turns).to_image @ to_tile
            proposals.append(Proposal(detection.apply_transform(to_image), quarter_turns))
        return proposals

    def _scan_coarse_views(self, views: Sequence[View]) -> list[Proposal]:
        proposals = [
            Proposal(detection.apply_transform(view.to_image), quarter_turns)
            for quarter_turns, view in enumerate(views)
            for detection in self._yunet(view.pixels, MIN_PROPOSAL_SCORE, MAX_COARSE_PROPOSAL_COUNT)
        ]
        proposals.sort(key=lambda proposal: -proposal.detection.score)
        return proposals[:MAX_COARSE_PROPOSAL_COUNT]

    def _extract_tile(
        self, image: ImagePyramid, detection: RawDetection, side: int, box_size: int
    ) -> View:
        """Return a square view that is centered on `detection`, whose box spans `box_size`."""
        scale = detection.size / box_size
        left, top = detection.center - scale * (side - 1) / 2
        to_image = np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]])
        max_scale = self._max_level_side / max(image.width, image.height)
        return View(extract_patch(image, to_image, side, max_scale), to_image)
