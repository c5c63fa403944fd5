"""A pytest plugin of ours that tells the official client's tests where the cluster is.

They ask `e2e_test.base.get_e2e_configuration()`, a helper that the published package leaves out.
"""

import asyncio
import sys
from collections.abc import Callable
from types import ModuleType

from kubernetes import client, config
from kubernetes.aio import client as aio_client
from kubernetes.aio import config as aio_config


def blocking_configuration() -> client.Configuration:
    configuration = client.Configuration()
    config.load_kube_config(client_configuration=configuration)
    return configuration


def asyncio_configuration() -> aio_client.Configuration:
    configuration = aio_client.Configuration()
    asyncio.run(aio_config.load_kube_config(client_configuration=configuration))
    return configuration


def provide(package: str, configuration: Callable[[], object]) -> None:
    base = ModuleType(f"{package}.base")
    vars(base)["get_e2e_configuration"] = configuration

    sys.modules[package] = ModuleType(package)
    sys.modules[base.__name__] = base


provide("kubernetes.e2e_test", blocking_configuration)
provide("kubernetes.aio.e2e_test", asyncio_configuration)
