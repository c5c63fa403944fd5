"""The fixture, as a test uses it, beside the official client."""

import os
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from kubernetes import client, config

from pytest_skiff import Cluster, SkiffError

WEB = Path(__file__).parents[2] / "examples/web.yaml"
DEFINITION = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
"""


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def config_maps(core):
    return {it.metadata.name for it in core.list_namespaced_config_map("default").items} - {"kube-root-ca.crt"}


@pytest.fixture
def core(skiff):
    with config.new_client_from_config(str(skiff.kubeconfig)) as api:
        yield client.CoreV1Api(api)


def test_a_deployment_rolls_out(skiff, core):
    skiff.apply(WEB)
    skiff.wait("deployment/web")
    assert [pod.status.phase for pod in core.list_namespaced_pod("default").items] == ["Running"] * 3


@pytest.mark.parametrize("turn", range(2))
def test_nothing_is_left_of_the_last_test(skiff, core, turn):
    assert config_maps(core) == set()
    assert skiff.faults.list() == []
    assert skiff.clock.now() < datetime.now(timezone.utc) + timedelta(minutes=30)

    skiff.apply(config_map("litter"))
    skiff.clock.advance("1h")
    skiff.faults.add(fail=500, resource="configmaps")


def test_clients_that_are_given_no_kubeconfig_reach_this_cluster(skiff):
    assert os.environ["KUBECONFIG"] == str(skiff.kubeconfig)
    found = client.Configuration()
    config.load_kube_config(client_configuration=found)
    assert f"server: {found.host}\n" in skiff.kubeconfig.read_text()


def test_apply_takes_files_text_and_objects_and_orders_them(skiff, core, tmp_path):
    saved = tmp_path / "-it's saved.yaml"
    saved.write_text("apiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: saved}\r\n", encoding="utf-16")
    widget = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a", "namespace": "shop"}}
    shop = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}
    awkward = 'größe 🚀\n---\n\t"no" \u0085\u2028\x7f\ufeff'

    skiff.apply(widget, saved, DEFINITION, shop, config_map("text", note=awkward))
    assert config_maps(core) == {"saved", "text"}
    assert core.read_namespaced_config_map("text", "default").data == {"note": awkward}
    client.CustomObjectsApi(core.api_client).get_namespaced_custom_object("example.com", "v1", "shop", "widgets", "a")


def test_mistakes_are_named(skiff):
    for call, phrase in [
        (lambda: skiff.apply("absent.yaml"), "absent.yaml"),
        (lambda: skiff.apply({**config_map("a"), "dta": {}}), "dta"),
        (lambda: skiff.clock.advance("tomorrow"), "tomorrow"),
        (lambda: skiff.clock.advance(timedelta(hours=-1)), "-3600"),
        (lambda: skiff.faults.add(resource="pods"), "--conflict"),
        (lambda: skiff.restore(WEB), "snapshot"),
        (lambda: skiff.why("nonesuch/a"), "nonesuch"),
    ]:
        with pytest.raises(SkiffError, match=phrase):
            call()
    with pytest.raises(TypeError, match="V1Pod"):
        skiff.apply(client.V1Pod())


@pytest.mark.skiff(nodes=1)
def test_wait_and_why_give_the_cause(skiff):
    skiff.apply(WEB.read_text().replace("100m", "400"))
    with pytest.raises(SkiffError, match="Insufficient cpu"):
        skiff.wait("deployment/web", timeout=timedelta(seconds=30))
    assert "Insufficient cpu" in skiff.why()


def test_a_fault_fires_as_often_as_it_is_told(skiff, core):
    skiff.faults.add(conflict=True, verb=["create", "update"], resource="configmaps", name="a", times=1)
    with pytest.raises(client.ApiException) as refusal:
        core.create_namespaced_config_map("default", config_map("a"))
    assert refusal.value.status == 409

    core.create_namespaced_config_map("default", config_map("a"))
    assert [rule["fired"] for rule in skiff.faults.list()] == [1]
    skiff.faults.clear()
    assert skiff.faults.list() == []


def test_the_clock_runs_a_cron_job(skiff, core):
    pod = {"restartPolicy": "Never", "containers": [{"name": "backup", "image": "backup"}]}
    spec = {"schedule": "@every 1h", "jobTemplate": {"spec": {"template": {"spec": pod}}}}
    skiff.apply({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "backup"}, "spec": spec})
    start = skiff.clock.settle()

    assert skiff.clock.advance(timedelta(hours=2, minutes=30)) - start >= timedelta(hours=2, minutes=30)
    assert len(client.BatchV1Api(core.api_client).list_namespaced_job("default").items) == 2


def test_a_snapshot_returns_here_and_in_another_cluster(skiff, core, tmp_path):
    skiff.apply(config_map("before"))
    unnamed = skiff.snapshot()
    skiff.apply(config_map("after"))
    named = skiff.snapshot(tmp_path / "both")

    skiff.restore(unnamed)
    assert config_maps(core) == {"before"}

    with Cluster(args=[f"--snapshot={named}"]) as other:
        assert config_maps(client.CoreV1Api(config.new_client_from_config(str(other.kubeconfig)))) == {
            "before",
            "after",
        }
    other.stop()
    with pytest.raises(SkiffError, match="has stopped"):
        other.clock.now()


@pytest.mark.skiff(nodes=5, kubernetes_version="1.35", apply=config_map("outer"))
class TestMarkers:
    @pytest.mark.skiff(nodes=2, apply=["../examples/web.yaml"], args=["--controllers=*,-deployment"])
    def test_the_nearest_wins_and_manifests_add_up(self, skiff, core):
        skiff.clock.settle()
        assert len(core.list_node().items) == 2
        assert client.VersionApi(core.api_client).get_code().minor == "35"
        assert config_maps(core) == {"outer"}
        assert core.read_namespaced_service("web", "default")
        assert core.list_namespaced_pod("default").items == []

    @pytest.mark.skiff(nodes=0, profile="../examples/profile.yaml")
    def test_a_profile_brings_its_pools(self, core):
        names = [node.metadata.name for node in core.list_node().items]
        assert names and not any(name.startswith("node-") for name in names)
