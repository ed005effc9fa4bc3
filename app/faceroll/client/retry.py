"""The retry schedule: exponential backoff with jitter, never shorter than Retry-After."""

from collections.abc import Awaitable, Callable
from email.utils import parsedate_to_datetime
from time import sleep, time
from typing import Any

import httpx2
from tenacity import AsyncRetrying, RetryCallState, Retrying, wait_exponential, wait_random

# Counts only the delays between attempts, so that a request that timed out can still be retried.
MAX_TOTAL_DELAY_S = 8
BACKOFF = wait_exponential(multiplier=0.2, max=2)
JITTER = wait_random(0, 0.2)

RetryPredicate = Callable[[BaseException, int], bool]


def create_retrier(is_retryable: RetryPredicate) -> Retrying:
    """Retry while `is_retryable(error, attempt_count)` holds, then raise the last error.

    An error's `retry_after_s` attribute, if it has one, is the minimum delay.
    """
    return Retrying(sleep=sleep, **_build_schedule(is_retryable))


def create_async_retrier(
    is_retryable: RetryPredicate, async_sleep: Callable[[float], Awaitable[None]]
) -> AsyncRetrying:
    """Like `create_retrier`, for a coroutine function."""
    return AsyncRetrying(sleep=async_sleep, **_build_schedule(is_retryable))


def _build_schedule(is_retryable: RetryPredicate) -> dict[str, Any]:
    def should_retry(state: RetryCallState) -> bool:
        error = _get_error(state)
        return error is not None and is_retryable(error, state.attempt_number)

    return {
        "retry": should_retry,
        "wait": _compute_delay,
        "stop": lambda state: state.idle_for + state.upcoming_sleep > MAX_TOTAL_DELAY_S,
        "reraise": True,
    }


def parse_retry_after(response: httpx2.Response) -> float:
    """Return the Retry-After header in seconds, or 0 if it is absent or malformed."""
    value = response.headers.get("retry-after", "")
    try:
        if value.isdecimal():
            return float(value)
        return max(0, parsedate_to_datetime(value).timestamp() - time())
    except ValueError, OverflowError:
        return 0


def _compute_delay(state: RetryCallState) -> float:
    return max(BACKOFF(state), getattr(_get_error(state), "retry_after_s", 0)) + JITTER(state)


def _get_error(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None
