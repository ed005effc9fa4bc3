"""The liveness settings and results. This module loads no numeric library."""

from typing import Literal, NamedTuple, get_args

LivenessMode = Literal["off", "reject_spoof", "require_live"]  # by increasing strictness
LivenessResult = Literal["live", "spoof", "undetermined"]


class Liveness(NamedTuple):
    result: LivenessResult
    score: float  # 0 to 1; higher is more likely live


def select_strictest_mode(*modes: LivenessMode | None) -> LivenessMode:
    return max((mode or "off" for mode in modes), key=get_args(LivenessMode).index)


def allows_match(mode: LivenessMode, liveness: Liveness | None) -> bool:
    """`liveness` is None for a face that has not been checked."""
    if mode == "off" or liveness is None:
        return mode == "off"
    return liveness.result == "live" if mode == "require_live" else liveness.result != "spoof"


def is_spoof(liveness: Liveness | None) -> bool:
    return liveness is not None and liveness.result == "spoof"
