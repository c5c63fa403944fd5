"""These tests are skiff's own. They cover what kopf's leave out: peering, and a webhook that is really called."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pykube
import pytest
import trustme
import yaml

api = pykube.HTTPClient(pykube.KubeConfig.from_env())


class Definition(pykube.objects.APIObject):
    version = "apiextensions.k8s.io/v1"
    endpoint = "customresourcedefinitions"
    kind = "CustomResourceDefinition"


class Peering(pykube.objects.APIObject):
    version = "kopf.dev/v1"
    endpoint = "clusterkopfpeerings"
    kind = "ClusterKopfPeering"


class Example(pykube.objects.NamespacedAPIObject):
    version = "kopf.dev/v1"
    endpoint = "kopfexamples"
    kind = "KopfExample"


def manifest(name, field):
    return {"apiVersion": Example.version, "kind": Example.kind, "metadata": {"name": name}, "spec": {"field": field}}


def create(name):
    example = Example(api, manifest(name, "one"))
    example.create()
    return example


def status(resource):
    resource.reload()
    return resource.obj.get("status", {})


def dry_run(field):
    return api.post(version=Example.version, namespace="default", url="kopfexamples?dryRun=All", json=manifest("a", field))


@contextlib.contextmanager
def operator(name, priority, folder):
    source = Path(__file__).with_name("kopf_operator.py")
    command = [sys.executable, "-m", "kopf", "run", "-A", "--peering=default", f"--priority={priority}", source]
    environment = os.environ | {"OPERATOR_NAME": name, "POD_ID": name}

    with (folder / f"{name}.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        process.wait(60)
        print((folder / f"{name}.log").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kopf")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    return folder


@pytest.fixture(scope="module", autouse=True)
def first_operator(folder, until):
    source = Path(os.environ["KOPF_SOURCE"])
    for path in ["examples/crd.yaml", "peering.yaml"]:
        for document in yaml.safe_load_all((source / path).read_text()):
            if document and document["kind"] == Definition.kind:
                Definition(api, document).create()

    until(lambda: all(api.get(version=kind.version, url=kind.endpoint).ok for kind in [Example, Peering]))
    Peering(api, {"apiVersion": Peering.version, "kind": Peering.kind, "metadata": {"name": "default"}}).create()

    with operator("first", 1, folder):
        until(lambda: dry_run("one").json().get("spec", {}).get("defaulted") and not dry_run("wrong").ok)
        yield


def test_handlers_see_an_object_come_change_and_go(until):
    example = create("life")
    assert until(lambda: status(example).get("created")) == {"by": "first"}
    assert example.metadata["finalizers"] == ["kopf.zalando.org/KopfFinalizerMarker"]

    example.patch({"spec": {"field": "two"}})
    until(lambda: status(example).get("changed/spec.field") == {"from": "one", "to": "two"})

    events = pykube.Event.objects(api).filter(field_selector={"involvedObject.name": "life", "reason": "Welcomed"})
    assert until(lambda: list(events.all()))[0].obj["message"] == "by first"

    example.delete()
    until(lambda: not example.exists())


def test_the_webhook_warns():
    assert dry_run("old").headers["Warning"] == '299 - "old is deprecated"'


def test_the_webhook_denies():
    reply = dry_run("wrong")
    assert reply.status_code == 422
    assert reply.json()["message"].endswith('examples.kopf.dev" denied the request: the field is wrong')


def test_a_peer_of_higher_priority_takes_over_and_hands_back(folder, until):
    peering = Peering.objects(api).get(name="default")

    with operator("second", 2, folder):
        until(lambda: "Pausing operations in favour of" in (folder / "first.log").read_text())
        example = create("during")
        assert until(lambda: status(example).get("created")) == {"by": "second"}

    assert list(status(peering)) == ["first"]
    example = create("after")
    assert until(lambda: status(example).get("created")) == {"by": "first"}
