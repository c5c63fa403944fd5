"""The cluster's clock."""

import json
from datetime import datetime

from ._command import Commands, Duration, text


class Clock:
    """Cluster time. It starts at the machine's time and runs as fast, until it is advanced. It never goes back."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands

    def now(self) -> datetime:
        """The cluster's time, in UTC."""
        return self._call()

    def advance(self, by: Duration) -> datetime:
        """Lets time pass, such as "24h". Returns the new time when all that was due has happened, in order."""
        __tracebackhide__ = True
        return self._call("advance", "--", text(by))

    def settle(self) -> datetime:
        """Returns the time when the controllers, the scheduler and the nodes have nothing left to do."""
        return self._call("settle")

    def _call(self, *words: str) -> datetime:
        __tracebackhide__ = True
        now: str = json.loads(self._commands.run("clock", "--output=json", *words))["now"]
        # Python 3.10 reads no Z.
        return datetime.fromisoformat(now.replace("Z", "+00:00"))
