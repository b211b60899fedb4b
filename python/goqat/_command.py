"""Runs the qat command that the wheel holds."""

import csv
import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

PROGRAM = Path(__file__).with_name("bin") / ("qat.exe" if os.name == "nt" else "qat")

Flag = bool | int | float | str | os.PathLike[str] | Sequence[Any] | Mapping[str, Any] | np.ndarray | None
"""The value of a flag. A sequence is a list with commas, and a dict is the JSON of a file."""


class Error(Exception):
    """A failure, with the command's message. Its kind is "usage", "model", "interrupted" or "failure"."""

    __module__ = "goqat"

    def __init__(self, message: str, kind: str = "failure") -> None:
        super().__init__(message)
        self.kind = kind


class Repeated(list[Any]):
    """The values of a flag that is given once for each."""


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, (str, os.PathLike))


def arguments(name: str, value: Any) -> list[str]:
    """Spell a keyword as a flag. A list of lists repeats it."""
    flag = "--" + name.replace("_", "-")
    if value is None or value is False:
        return []
    if value is True:
        return [flag]
    if not is_list(value):
        return [f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}"]
    items = list(value)
    if isinstance(value, Repeated) or all(map(is_list, items)):
        return [argument for item in items for argument in arguments(name, item)]
    line = io.StringIO()
    csv.writer(line).writerow(map(str, items))  # as the command reads a list, whose names may hold commas
    return arguments(name, line.getvalue().removesuffix("\r\n"))


def run(args: Sequence[str], show: Callable[[str], None]) -> dict[str, Any]:
    """Run the command, show each line of its progress, and return its JSON object."""
    failure: list[str] = []  # the command's last words, which become the exception

    def relay(lines: Iterable[str]) -> None:
        for line in lines:
            if failure or line.startswith(("qat: ", "panic: ", "fatal error: ")):
                failure.append(line)
            else:
                show(line.rstrip("\n"))

    # In a session of its own it gets one signal for an interruption. A second would stop it before its checkpoint.
    with tempfile.TemporaryFile() as output, subprocess.Popen(
        [PROGRAM, "--json", *args],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        assert process.stderr
        try:
            relay(process.stderr)
        except BaseException:
            process.terminate()
            relay(process.stderr)
            raise
        status = process.wait()
        output.seek(0)
        text = output.read()
    if not text.startswith(b"{"):
        raise Error(f"qat ended with status {status} and no result\n{''.join(failure)}".rstrip())
    result: dict[str, Any] = json.loads(text)
    if status != 0:
        raise Error(result["error"], result["kind"])
    return result


def main() -> None:
    """Be the command, for the script that pip installs."""
    if os.name == "nt":  # which cannot replace a process
        sys.exit(subprocess.call([PROGRAM, *sys.argv[1:]]))
    os.execv(PROGRAM, ["qat", *sys.argv[1:]])
