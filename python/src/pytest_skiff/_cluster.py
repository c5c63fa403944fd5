"""One cluster, and what a test does with it."""

import json
import os
import re
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timezone
from pathlib import Path
from typing import Any

from ._clock import Clock
from ._command import Commands, Duration, SkiffError, StrPath, complaint, find_binary, flags
from ._faults import Faults
from ._process import Process, Spare

Manifest = StrPath | Mapping[str, Any]
"""A file or a folder, YAML text of more than one line, or an object."""

_REPORT_TIMEOUT = 10


class Cluster:
    """A new cluster in memory, in a process of its own. Leaving a `with` block, or `stop`, ends it.

    The arguments are those of the marker: `nodes`, `profile` and `kubernetes_version` are the flags of `skiff run`,
    `args` holds any others, and `apply` is one manifest or a list. Their relative paths start at `root`.
    """

    kubeconfig: Path
    """An administrator's. It goes with the cluster."""
    faults: Faults
    clock: Clock

    def __init__(
        self,
        *,
        nodes: int | None = None,
        profile: StrPath | None = None,
        kubernetes_version: str | None = None,
        apply: Manifest | Sequence[Manifest] = (),
        args: Sequence[str] = (),
        root: StrPath | None = None,
        _spare: Spare | None = None,
    ) -> None:
        __tracebackhide__ = True
        if isinstance(args, str):
            raise TypeError(f"args is a list of flags, such as [{args!r}]")

        binary = find_binary()
        chosen = flags({"nodes": nodes, "profile": profile, "kubernetes_version": kubernetes_version})
        start = _spare.take if _spare and profile is None and not args else Process
        self._process = start(binary, ["--enable-faults", "--enable-clock", *chosen, *args], root)
        self.kubeconfig = self._process.wait_until_ready()
        self._commands = Commands(binary, self.kubeconfig)
        self.faults = Faults(self._commands)
        self.clock = Clock(self._commands)

        try:
            self._apply(as_list(apply), root)
        except BaseException:
            self.stop()
            raise

    def __enter__(self) -> "Cluster":  # noqa: PYI034 - Python 3.10 has no Self.
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Ends the cluster. It may be called again."""
        self._process.stop()

    def apply(self, *manifests: Manifest) -> None:
        """Applies manifests server-side, as `--apply` does: namespaces and definitions first, each until it is usable."""
        __tracebackhide__ = True
        self._apply(manifests, None)

    def wait(self, object: str | None = None, *, namespace: str | None = None, timeout: Duration = "1m") -> None:
        """Waits until an object, such as "deployment/web", or else a whole namespace is healthy.

        If it is not by the timeout, or cannot become so, the error says why.
        """
        __tracebackhide__ = True
        options = flags({"namespace": namespace, "wait": True, "timeout": timeout})
        self._commands.run("why", *options, "--", *([object] if object else []))

    def why(self, object: str | None = None, *, namespace: str | None = None) -> str:
        """What `skiff why` says of an object or a namespace; without either, of the whole cluster."""
        __tracebackhide__ = True
        options = flags({"namespace": namespace, "all_namespaces": not (object or namespace)})
        done = self._commands.attempt("why", *options, "--", *([object] if object else []))
        if not done.stdout:
            raise complaint(done.stderr, done.returncode)
        return done.stdout

    def snapshot(self, file: StrPath | None = None) -> Path:
        """Saves every object, and returns the file. One that you do not name goes with the cluster."""
        __tracebackhide__ = True
        path = Path(file or self.kubeconfig.with_name(f"{uuid.uuid4()}.snapshot")).absolute()
        self._commands.run("snapshot", "save", str(path))
        return path

    def restore(self, snapshot: StrPath) -> None:
        """Puts a snapshot's objects in place of all there are. Watches end, faults are cleared, and the clock stays."""
        __tracebackhide__ = True
        self._commands.run("snapshot", "restore", os.path.abspath(snapshot))

    def report(self) -> dict[str, str]:
        """What helps to understand a failed test, by heading. It raises nothing, and leaves out what is empty."""

        def said(*words: str) -> str:
            try:
                done = self._commands.attempt(*words, timeout=_REPORT_TIMEOUT)
            except (SkiffError, OSError) as error:
                return str(error)
            except subprocess.TimeoutExpired:
                return f"no answer in {_REPORT_TIMEOUT} s"
            return done.stdout or done.stderr

        # Before `why`, whose own requests could make a rule fire.
        faults = said("fault", "list")
        sections = {
            "skiff why": said("why", "--all-namespaces"),
            "skiff faults": faults if len(faults.splitlines()) > 1 else "",
            "skiff log": self._process.log(),
        }
        return {heading: text for heading, text in sections.items() if text}

    def _apply(self, manifests: Sequence[Manifest], root: StrPath | None) -> None:
        __tracebackhide__ = True
        paths = []
        documents = []
        for manifest in manifests:
            if isinstance(manifest, Mapping):
                documents.append(_as_yaml(manifest))
            elif isinstance(manifest, str) and "\n" in manifest:
                documents.append(manifest)
            elif isinstance(manifest, str | os.PathLike):
                paths.append(os.fspath(manifest))
            else:
                raise TypeError(f"a manifest is a path, YAML text or a dict, not {type(manifest).__name__}")

        if documents:
            paths.append("-")
        if paths:
            command = ["apply", f"--kubeconfig={self.kubeconfig}", "--", *paths]
            self._commands.run(*command, stdin="\n---\n".join(documents), cwd=root)


def as_list(manifests: Manifest | Sequence[Manifest]) -> list[Manifest]:
    """One manifest or several, as several."""
    if isinstance(manifests, str | os.PathLike | Mapping):
        return [manifests]
    return list(manifests)


def _as_yaml(manifest: Mapping[str, Any]) -> str:
    """JSON, escaped so that YAML reads the same: that takes no surrogate pairs, and alters some bare characters."""
    text = json.dumps(manifest, ensure_ascii=False, default=_to_json)
    return re.sub("[\x7f-\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _to_json(value: object) -> object:
    """For what `json` does not write itself. A YAML parser gives dates for unquoted timestamps."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or timezone.utc).isoformat()
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"a manifest cannot hold a {type(value).__name__}")
