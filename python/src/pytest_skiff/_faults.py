"""Rules that make API requests go wrong."""

import json
from collections.abc import Sequence
from typing import Any, TypedDict

from ._command import Commands, Duration, flags


class FaultRule(TypedDict, total=False):
    """A rule as `skiff fault list -o json` prints it."""

    effect: Any
    fired: int
    user: str
    verbs: list[str]
    resource: str
    namespace: str
    name: str
    times: int
    rate: float
    seed: int


class Faults:
    """The cluster's fault rules. The first that fires decides."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands

    def add(
        self,
        *,
        fail: int | None = None,
        conflict: bool = False,
        delay: Duration | None = None,
        lose_reply: bool = False,
        drop_watch: bool = False,
        expire_watch: bool = False,
        user: str | None = None,
        verb: str | Sequence[str] | None = None,
        resource: str | None = None,
        namespace: str | None = None,
        name: str | None = None,
        times: int | None = None,
        rate: float | None = None,
        seed: int | None = None,
    ) -> None:
        """Adds a rule. The arguments are the flags of `skiff fault add`: one of the first six, and any of the rest.

        What a rule leaves open matches any request, also those of skiff's own controllers.
        """
        __tracebackhide__ = True
        effect = flags(
            {
                "fail": fail,
                "conflict": conflict,
                "delay": delay,
                "lose_reply": lose_reply,
                "drop_watch": drop_watch,
                "expire_watch": expire_watch,
            }
        )
        requests = flags({"user": user, "verb": verb, "resource": resource, "namespace": namespace, "name": name})
        how_often = flags({"times": times, "rate": rate, "seed": seed})
        self._commands.run("fault", "add", *effect, *requests, *how_often)

    def list(self) -> list[FaultRule]:
        """The rules, with how often each has fired."""
        rules: list[FaultRule] = json.loads(self._commands.run("fault", "list", "--output=json"))["items"]
        return rules

    def clear(self) -> None:
        """Removes every rule, and lets delayed requests go on."""
        self._commands.run("fault", "clear")
