"""A clean Kubernetes cluster for each test.

Ask for the fixture `skiff`, which is a `Cluster`, and shape it with `@pytest.mark.skiff`. `plugin.py` has those two.
Every method runs a command of the `skiff` binary, so it behaves and complains as that command does.
"""

from ._clock import Clock
from ._cluster import Cluster, Manifest
from ._command import SkiffError, find_binary
from ._faults import FaultRule, Faults

__all__ = ["Clock", "Cluster", "FaultRule", "Faults", "Manifest", "SkiffError", "find_binary"]
