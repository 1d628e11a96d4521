"""Logs the first write that the sandbox refuses.

A function may well swallow the error, and its author would never learn why the file is missing.
"""

from __future__ import annotations

import os
import sys
from typing import Any


def report_writes_in(folders: list[str]) -> None:
    sys.dont_write_bytecode = True  # Python's own cache would be the first, and cannot be written anyway.
    read_only = [folder + os.sep for folder in folders]

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.mkdir" or event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            name = arguments[0]
            if (
                read_only
                and not isinstance(name, int)
                and os.path.abspath(os.fsdecode(name)).startswith(tuple(read_only))
            ):
                read_only.clear()
                sys.stderr.write(f"a file was refused: Read-only file system: {os.fsdecode(name)!r}\n")

    sys.addaudithook(audit)
