"""Work for the main thread, which other threads hand to it."""

from __future__ import annotations

import collections
import contextlib
import os
import select
import socket
import threading
from collections.abc import Callable

# A signal that comes just before a wait does not end it, and Python runs the signal's handler only
# afterwards. So if one is expected, waits end after this many milliseconds.
PATIENCE_MS = 200


class MainThread:
    """A queue of jobs, and the connections that their threads have lent to the main thread."""

    def __init__(self) -> None:
        self._jobs: collections.deque[Callable[[], None]] = collections.deque()
        self._woken, self._waker = os.pipe()
        os.set_blocking(self._waker, False)
        self._poll = select.poll()
        self._poll.register(self._woken, select.POLLIN)
        # By file descriptor: what to do at input, and the lock that the lender waits for.
        self._lent: dict[int, tuple[Callable[[], bool], threading.Lock]] = {}

    def call(self, job: Callable[[], None]) -> None:
        """Has the main thread run a job, and waits for its end."""

        def run(done: threading.Lock) -> None:
            try:
                job()
            finally:
                done.release()

        self._submit(run)

    def lend(self, connection: socket.socket, on_input: Callable[[], bool]) -> None:
        """Has the main thread call on_input now, and at each new input until it returns False.

        It waits for that. Passing each request between two threads would cost more than a small
        handler does.
        """

        def borrow(done: threading.Lock) -> None:
            self._lent[connection.fileno()] = on_input, done
            self._poll.register(connection, select.POLLIN)
            self._take_input(connection.fileno())

        self._submit(borrow)

    def give_all_back(self) -> None:
        """Returns the connections to their threads. It is for a job."""
        for descriptor in list(self._lent):
            self._give_back(descriptor)

    def run_next(self, expects_signal: bool) -> None:
        """Waits for work and does it: first for the connections, and then the jobs."""
        # A job runs only after all the input that came before it.
        jobs = len(self._jobs)
        patience = PATIENCE_MS if expects_signal else None
        for descriptor, _ in self._poll.poll(0 if jobs else patience):
            if descriptor == self._woken:
                os.read(self._woken, 1 << 16)
            else:
                self._take_input(descriptor)
        for _ in range(jobs):
            self._jobs.popleft()()

    def wake(self) -> None:
        """Makes run_next return."""
        with contextlib.suppress(BlockingIOError):  # A full pipe wakes it too.
            os.write(self._waker, b"!")

    def _submit(self, job: Callable[[threading.Lock], None]) -> None:
        """Queues a job, and waits until that has released its lock."""
        done = threading.Lock()
        done.acquire()
        self._jobs.append(lambda: job(done))
        self.wake()
        done.acquire()

    def _take_input(self, descriptor: int) -> None:
        on_input, _ = self._lent[descriptor]
        if not on_input():
            self._give_back(descriptor)

    def _give_back(self, descriptor: int) -> None:
        self._poll.unregister(descriptor)
        _, done = self._lent.pop(descriptor)
        done.release()
