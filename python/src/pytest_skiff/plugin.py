"""The fixture, the marker, and the report of a failed test."""

import sys
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from ._cluster import Cluster, as_list
from ._command import SkiffError
from ._process import Spare

_OPTIONS = ("nodes", "profile", "kubernetes_version", "apply", "args")
_CLUSTER = pytest.StashKey[Cluster]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"skiff({', '.join(_OPTIONS)}): shapes the cluster of the fixture `skiff`.")


@pytest.fixture(scope="session")
def _skiff_spare() -> Iterator[Spare]:
    spare = Spare()
    yield spare
    spare.stop()


@pytest.fixture
def skiff(request: pytest.FixtureRequest, _skiff_spare: Spare) -> Iterator[Cluster]:
    """A new Kubernetes cluster for this test alone. KUBECONFIG names it meanwhile."""
    # A restore would be no quicker, and would keep the last test's time, journal and keys.
    try:
        cluster = Cluster(**_options(request.node), root=request.config.rootpath, _spare=_skiff_spare)
    except SkiffError as error:
        raise pytest.fail.Exception(f"skiff: {error}", pytrace=False) from None

    with cluster, pytest.MonkeyPatch.context() as patch:
        request.node.stash[_CLUSTER] = cluster
        patch.setenv("KUBECONFIG", str(cluster.kubeconfig))
        # The official client reads the variable once, on import, and would go on to the developer's real cluster.
        for name in ("kubernetes.config", "kubernetes.config.kube_config"):
            if module := sys.modules.get(name):
                patch.setattr(module, "KUBE_CONFIG_DEFAULT_LOCATION", str(cluster.kubeconfig), raising=False)
        yield cluster


def _options(item: pytest.Item) -> dict[str, Any]:
    """The marker nearest to the test wins, except that manifests and flags add up."""
    options: dict[str, Any] = {"apply": [], "args": []}
    for marker in reversed(list(item.iter_markers("skiff"))):
        unknown = [*marker.args, *(key for key in marker.kwargs if key not in _OPTIONS)]
        if unknown:
            raise SkiffError(f"the marker does not take {unknown[0]!r}; its keywords are {', '.join(_OPTIONS)}")

        given = dict(marker.kwargs)
        options["apply"] += as_list(given.pop("apply", []))
        options["args"] += as_list(given.pop("args", []))
        options.update(given)
    return options


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if not report.failed or report.when == "teardown":
        return report

    # The user's own fixtures may give clusters too.
    values = [item.stash.get(_CLUSTER, None), *(getattr(item, "funcargs", None) or {}).values()]
    for cluster in dict.fromkeys(value for value in values if isinstance(value, Cluster)):
        report.sections.extend(cluster.report().items())
    return report
