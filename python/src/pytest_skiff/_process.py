"""The `skiff run` process of one cluster."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ._command import StrPath, complaint

# The cluster lasts as long as this command, which lasts as long as our end of its standard input. So the cluster and
# its folder go even if Python is killed.
_HOLD = 'printf "%s\\n" "$KUBECONFIG"; read -r _'
_STOP_TIMEOUT = 15


class Process:
    """Starts as it is made."""

    def __init__(self, binary: Path, flags: Sequence[str], cwd: StrPath | None) -> None:
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - stop() closes it.
        self._child = subprocess.Popen(
            [binary, "run", *flags, "--", "/bin/sh", "-c", _HOLD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=cwd,
            # Ctrl-C is for pytest, whose debugger and teardown still need the cluster.
            start_new_session=True,
        )

    def wait_until_ready(self) -> Path:
        """Returns the kubeconfig."""
        __tracebackhide__ = True
        try:
            assert self._child.stdout is not None
            line = self._child.stdout.readline()
            if not line.endswith(b"/kubeconfig\n"):
                status = self._child.wait(_STOP_TIMEOUT)
                raise complaint(self.log(), status)
        except BaseException:
            self.stop()
            raise
        return Path(os.fsdecode(line[:-1]))

    def log(self) -> str:
        """The warnings so far."""
        if self._log.closed:
            return ""
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def stop(self) -> None:
        """Returns when the process and its folder are gone."""
        # Closing the pipe would not do if a fork of this process has it too.
        self._child.terminate()
        try:
            self._child.communicate(timeout=_STOP_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.communicate()
        self._log.close()


class Spare:
    """Starts the next test's cluster while this test runs, on the guess that it will be alike."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._settings: object = None

    def take(self, binary: Path, flags: Sequence[str], cwd: StrPath | None) -> Process:
        """A process that nothing has used. The flags must name no file, since a test could change it meanwhile."""
        environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        settings = (binary, flags, cwd, environment)
        if settings != self._settings:
            self.stop()

        taken = self._process or Process(binary, flags, cwd)
        self._process = Process(binary, flags, cwd)
        self._settings = settings
        return taken

    def stop(self) -> None:
        if self._process:
            self._process.stop()
            self._process = None
