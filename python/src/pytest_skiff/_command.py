"""Finds the skiff binary, and runs its commands against one cluster."""

import functools
import importlib.metadata
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

StrPath = str | os.PathLike[str]
Duration = str | timedelta


class SkiffError(Exception):
    """skiff refused something, or an object did not become healthy. The message is skiff's own."""


def find_binary() -> Path:
    """The program that SKIFF_BINARY names, or else the one of this package, whether or not it is on PATH."""
    if named := os.environ.get("SKIFF_BINARY"):
        if not (os.path.isfile(named) and os.access(named, os.X_OK)):
            raise SkiffError(f"SKIFF_BINARY is {named!r}, which is not a program")
        return Path(named).absolute()
    return _packaged_binary()


@functools.cache
def _packaged_binary() -> Path:
    try:
        files = importlib.metadata.files("pytest-skiff") or []
    except importlib.metadata.PackageNotFoundError:
        files = []

    for file in files:
        if file.name == "skiff" and (path := Path(file.locate())).is_file():
            return path.resolve()
    raise SkiffError("pytest-skiff was installed without its binary; install its wheel, or set SKIFF_BINARY")


def flags(values: Mapping[str, object]) -> list[str]:
    """Writes each value as a flag. None and False leave it out, and a value can never be taken for another flag."""
    words = []
    for key, value in values.items():
        flag = "--" + key.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words.append(f"{flag}={text(value)}")
    return words


def text(value: object) -> str:
    """A value as skiff reads it."""
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple):
        return ",".join(map(text, value))
    return str(value)


@dataclass(frozen=True)
class Commands:
    """The commands of one binary, bound to one cluster."""

    binary: Path
    kubeconfig: Path

    def attempt(
        self, *words: str, stdin: str = "", cwd: StrPath | None = None, timeout: float | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command, whatever its exit status."""
        if not self.kubeconfig.exists():
            raise SkiffError("the cluster has stopped")
        return subprocess.run(
            [self.binary, *words],
            env={**os.environ, "KUBECONFIG": str(self.kubeconfig)},
            input=stdin,
            capture_output=True,
            check=False,
            encoding="utf-8",
            errors="replace",
            cwd=cwd,
            timeout=timeout,
        )

    def run(self, *words: str, stdin: str = "", cwd: StrPath | None = None) -> str:
        """Returns what a command prints, or raises its complaint."""
        __tracebackhide__ = True
        done = self.attempt(*words, stdin=stdin, cwd=cwd)
        if done.returncode != 0:
            raise complaint(done.stdout or done.stderr, done.returncode)
        return done.stdout


def complaint(said: str, status: int) -> SkiffError:
    """The error for a command that failed."""
    return SkiffError(said.strip().removeprefix("skiff: ") or f"skiff ended with status {status}")
