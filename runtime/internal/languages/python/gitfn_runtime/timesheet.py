"""Measures how requests spend their time. From that, gitfn knows if more instances would help."""

from __future__ import annotations

import contextlib
import os
from time import monotonic_ns, process_time_ns

# The kernel counts a wait for a core only once it has ended, and until then it looks like sleep.
# So an open request is counted only once it is older than such waits usually are.
MIN_OPEN_NS = 20_000_000
# The kernel's figures take microseconds to read, so they are read about this often at most.
# A request that is shorter counts as awake.
RESOLUTION_NS = 1_000_000


class Timesheet:
    """Times the requests that the main thread serves. Another thread can ask for the report.

    A request is awake while it runs or waits for a core, and asleep while it waits for anything
    else, such as a database.
    """

    def __init__(self) -> None:
        self._statistics = -1
        # Only Linux has this file. Without it, a wait for a core counts as sleep.
        with contextlib.suppress(OSError):
            self._statistics = os.open("/proc/self/schedstat", os.O_RDONLY)
        # When the kernel's figures were last read, and the time awake until then.
        self._reading = (0, 0)
        # The totals of finished requests, and the start of the open one, or 0. They are one value,
        # so that a report never sees half an update.
        self._state = (0, 0, 0)
        self._reported = (0, 0)
        self._last_end = 0

    def begin(self) -> None:
        now = monotonic_ns()
        if now - self._reading[0] >= RESOLUTION_NS:
            # The kernel often takes the core away in such a call, and that wait is no sleep.
            reading = self._awake()
            now = monotonic_ns()
            self._reading = (now, reading)
        elapsed, awake, _ = self._state
        self._state = (elapsed, awake, now)

    def end(self) -> None:
        now = self._last_end = monotonic_ns()
        elapsed, awake, began = self._state
        age = now - began
        if age < RESOLUTION_NS:
            self._state = (elapsed + age, awake + age, 0)
            return
        reading = self._awake()
        self._state = (elapsed + age, awake + min(reading - self._reading[1], age), 0)
        self._reading = (now, reading)

    def report(self) -> dict[str, int]:
        """Returns the nanoseconds spent since the last report, and how long it is busy or idle."""
        awake_before = self._reading[1]
        elapsed, awake, began = self._state
        age = monotonic_ns() - began if began else 0
        if age >= MIN_OPEN_NS:
            # With several threads, a process can use more processor time than has passed.
            elapsed, awake = elapsed + age, awake + min(self._awake() - awake_before, age)
        last, self._reported = self._reported, (elapsed, awake)
        elapsed = max(elapsed - last[0], 0)
        awake = min(max(awake - last[1], 0), elapsed)
        idle = monotonic_ns() - self._last_end if self._last_end and not began else 0
        return {"awake": awake, "asleep": elapsed - awake, "open": age, "idle": idle}

    def _awake(self) -> int:
        """Returns the process's processor time, plus the main thread's waits for a core."""
        try:
            return process_time_ns() + int(os.pread(self._statistics, 64, 0).split()[1])
        except (OSError, IndexError, ValueError):
            return process_time_ns()
