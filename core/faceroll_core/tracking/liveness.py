"""Judges a track's liveness from the checks of its recent frames."""

import math
from collections import deque
from collections.abc import Iterable
from itertools import takewhile
from statistics import fmean

from faceroll_core.liveness.checker import NOT_JUDGED
from faceroll_core.liveness.decision import Liveness, LivenessMode, LivenessResult, allows_match

WINDOW_LENGTH = 5  # judged frames
MIN_VOTES = 2  # for either result: one frame alone is often wrong
DECISIVE_MARGIN = 0.005  # a score this close to 0 or 1 counts as two votes
MIN_RECOVERY_CHECKS = 3  # consecutive live ones, after a spoof
LIVE_VALIDITY_S = 1.0  # how long `live` outlasts frames that are undetermined
CHECK_INTERVAL_S = 0.9  # under reject_spoof, for a track whose result stands


class TrackLiveness:
    def __init__(self, mode: LivenessMode) -> None:
        self.mode = mode
        self.latest_check: Liveness | None = None
        self._checks: deque[Liveness] = deque(maxlen=WINDOW_LENGTH)  # newest first
        self._check_time = self._live_time = -math.inf
        self._is_spoof = False

    @property
    def judgment(self) -> Liveness:
        if not self._checks:
            return NOT_JUDGED
        score = fmean(check.score for check in self._checks)
        if self._is_spoof:
            # The frames before a swap say nothing about the print.
            scores = [check.score for check in self._checks if check.result != "live"]
            return Liveness("spoof", fmean(scores))
        live_count = sum(check.result == "live" for check in self._checks)
        is_live = (
            not self._is_suspect
            and _count_votes(self._checks, "live") >= MIN_VOTES
            and 2 * live_count > len(self._checks)
            and self._check_time - self._live_time <= LIVE_VALIDITY_S
        )
        return Liveness("live" if is_live else "undetermined", score)

    @property
    def may_keep_name(self) -> bool:
        return not self._is_suspect and allows_match(self.mode, self.judgment)

    @property
    def may_gain_name(self) -> bool:
        return self.may_keep_name and allows_match(self.mode, self.latest_check)

    @property
    def _is_suspect(self) -> bool:
        """Whether spoof checks outnumber live ones, or one follows the last live check."""
        results = [check.result for check in self._checks if check.result != "undetermined"]
        return results[:1] == ["spoof"] or results.count("spoof") > results.count("live")

    def is_check_due(self, time: float) -> bool:
        if time - self._check_time >= CHECK_INTERVAL_S:
            return True
        if self._is_spoof:
            return self._checks[0].result == "live"
        is_settled = self.judgment.result == "live" or len(self._checks) >= MIN_VOTES
        return self.mode == "require_live" or self._is_suspect or not is_settled

    def add_check(self, time: float, check: Liveness) -> None:
        self.latest_check, self._check_time = check, time
        if check == NOT_JUDGED:
            return
        self._checks.appendleft(check)
        streak = list(takewhile(lambda other: other.result == check.result, self._checks))
        if check.result == "live":
            self._live_time = time
            self._is_spoof &= len(streak) < MIN_RECOVERY_CHECKS
        elif check.result == "spoof":
            is_majority = _count_votes(self._checks, "spoof") > _count_votes(self._checks, "live")
            self._is_spoof |= (
                _count_votes(self._checks if is_majority else streak, "spoof") >= MIN_VOTES
            )


def _count_votes(checks: Iterable[Liveness], result: LivenessResult) -> int:
    return sum(
        1 + (min(check.score, 1 - check.score) <= DECISIVE_MARGIN)
        for check in checks
        if check.result == result
    )
