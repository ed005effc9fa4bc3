"""Decides a track from its template, as early as the evidence allows."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from faceroll_core.matching.decision import IdentificationDecision, decide_identities
from faceroll_core.matching.matcher import Matcher
from faceroll_core.matching.probes import Probes
from faceroll_core.pipeline import FaceObservation
from faceroll_core.tracking.track import Track

# Each decision on a track is another chance of a false match. They are all on one running mean,
# which converges, so their number has little effect, and this fixed share covers them.
FPIR_SHARE = 0.5
# Look-alikes at one camera score higher than the model of impostor scores predicts, and averaging
# does not remove that. So a match must hold in a gallery this many times as large. A small gallery
# already has such an allowance, from MIN_EFFECTIVE_GALLERY_SIZE.
GALLERY_SIZE_FACTOR = 4
# Averaging removes noise, which raises a look-alike's score as it does the right person's. An
# exponent of 1 would give the mean of the single views' scores.
COHERENCE_EXPONENT = 0.5
# A match must exceed the threshold by this margin, in units of impostor_std, after 1, 2, ...
# embeddings. A borderline score of one view waits for the next, and a score that reaches the
# threshold only after several views is typical of a look-alike.
MATCH_MARGINS = (0.7, 0.1, 0.15, 0.2, 0.35)
# `unknown` needs this much total weight, and a score this far below the threshold, in units of
# impostor_std. Any point of the line between the two pairs is enough.
UNKNOWN_WEIGHTS, UNKNOWN_MARGINS = (0.8, 2.5), (2.3, 0.9)
MIN_UNKNOWN_EMBEDDINGS = 3
MIN_UNKNOWN_DURATION_S = 1.0


@dataclass(frozen=True)
class TrackMatcher:
    matcher: Matcher
    target_fpir: float  # per track
    source: str | None = None

    @property
    def threshold(self) -> float:
        person_count = GALLERY_SIZE_FACTOR * self.matcher.person_count
        return self.matcher.get_threshold(FPIR_SHARE * self.target_fpir, person_count)

    def decide_track(self, track: Track, taken_labels: Collection[int | None]) -> None:
        """Update `track`. `taken_labels` are those of the other faces in the frame."""
        if track.decision == "match" or track.best_observation is None:
            return
        ranking = self._rank_candidates(track, track.best_observation)
        std = self.matcher.calibration.impostor_std
        margin = MATCH_MARGINS[min(track.embedding_count, len(MATCH_MARGINS)) - 1]
        track.score = next(iter(ranking.scores), None)
        track.candidate_label = None if ranking.decision == "unknown" else ranking.labels[0]
        if (
            ranking.decision == "match"
            and ranking.scores[0] >= self.threshold + margin * std
            and ranking.labels[0] not in taken_labels
        ):
            track.decision, track.label, track.decided_at = "match", ranking.labels[0], track.end
        elif track.end - track.start >= MIN_UNKNOWN_DURATION_S:
            self.decide_unknown(track)

    def revalidate_match(self, track: Track) -> None:
        """Clear a match that the gallery no longer supports, as after a rejection."""
        if track.decision != "match" or track.best_observation is None:
            return
        ranking = self._rank_candidates(track, track.best_observation)
        if ranking.decision != "match" or ranking.labels[0] != track.label:
            track.clear_decision()
            track.candidate_label, track.score = None, next(iter(ranking.scores), None)

    def decide_unknown(self, track: Track) -> None:
        if (
            track.decision == "uncertain"
            and track.embedding_count >= MIN_UNKNOWN_EMBEDDINGS
            and track.total_weight >= UNKNOWN_WEIGHTS[0]
        ):
            # Without GALLERY_SIZE_FACTOR, which would raise false alerts for enrolled people.
            threshold = self.matcher.get_threshold(FPIR_SHARE * self.target_fpir)
            margin = (threshold - (track.score or 0)) / self.matcher.calibration.impostor_std
            if margin >= np.interp(track.total_weight, UNKNOWN_WEIGHTS, UNKNOWN_MARGINS):
                track.decision, track.decided_at = "unknown", track.end

    def _rank_candidates(self, track: Track, view: FaceObservation) -> IdentificationDecision:
        probes = Probes(track.template[None], np.array([track.quality_penalty]), [view.chip])
        labels, scores = self.matcher.rank_candidates(replace(probes, source=self.source))
        scores = scores * track.coherence**COHERENCE_EXPONENT
        std = self.matcher.calibration.impostor_std
        return decide_identities(labels, scores, self.threshold, std)[0]
