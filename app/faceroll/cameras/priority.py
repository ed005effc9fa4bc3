"""The scheduling priority of the threads that decode and track."""

import os
import sys
import threading
from contextlib import suppress

# A third of a request's weight. At a much lower priority, a preempted thread that holds the GIL
# would delay the requests, and a busy server would starve its cameras.
NICENESS_INCREMENT = 5


def lower_thread_priority() -> None:
    """Only Linux has a niceness for each thread. Threads inherit it, so it is set absolutely."""
    if sys.platform == "linux":
        with suppress(OSError):
            niceness = os.getpriority(os.PRIO_PROCESS, os.getpid()) + NICENESS_INCREMENT
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)
