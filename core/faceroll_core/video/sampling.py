"""Selects frames at a target rate, on a timeline that tolerates invalid timestamps."""

import math

DEFAULT_FRAME_INTERVAL_S = 1 / 25
MAX_TIMESTAMP_GAP_S = 10.0
MAX_REORDERING_S = 0.5  # a smaller step back is jitter or frame reordering, not a clock reset
SCHEDULE_TOLERANCE = 0.1  # of the sampling interval, for rounded timestamps


class FrameClock:
    """Maps timestamps to seconds since the first frame, which never decrease.

    A missing timestamp, a reset, or a step of more than `max_gap_s` advances the time by the last
    valid frame interval.
    """

    def __init__(
        self,
        frame_interval_s: float = DEFAULT_FRAME_INTERVAL_S,
        max_gap_s: float = MAX_TIMESTAMP_GAP_S,
    ) -> None:
        self._frame_interval_s = frame_interval_s
        self._max_gap_s = max_gap_s
        self._time: float | None = None
        self._offset: float | None = None  # time minus timestamp

    def convert_timestamp(self, timestamp: float | None) -> float:
        """Return the next frame's time. `timestamp` is `av.VideoFrame.time`."""
        previous_time = self._time
        time = 0.0 if previous_time is None else previous_time + self._frame_interval_s
        if timestamp is not None:
            if previous_time is None or self._offset is None:
                self._offset = time - timestamp
            elif (
                0
                < (step_s := round(timestamp + self._offset - previous_time, 6))
                <= self._max_gap_s
            ):
                time = previous_time + step_s
                if step_s <= MAX_REORDERING_S:
                    self._frame_interval_s = step_s
            elif -MAX_REORDERING_S <= step_s < 0:
                time = previous_time
            else:
                self._offset = time - timestamp
        self._time = time
        return time


class FrameSampler:
    """Selects the first frame in each interval of 1 / `fps` seconds."""

    def __init__(self, fps: float) -> None:
        self._fps = fps
        self._interval_index = -math.inf

    def get_interval_index(self, time: float) -> int:
        return math.floor(time * self._fps + SCHEDULE_TOLERANCE)

    def select_frame(self, time: float) -> bool:
        """Return whether to process the frame at `time`, which must not decrease between calls."""
        interval_index = self.get_interval_index(time)
        is_selected, self._interval_index = interval_index > self._interval_index, interval_index
        return is_selected
