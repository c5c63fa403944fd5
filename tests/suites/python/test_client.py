"""These tests are skiff's own: the official client publishes none of its typed API that talk to a server.

Its models refuse a reply that lacks a required field or has one of the wrong type, where client-go would not notice.
"""

import json
import queue
import re

import pytest
from kubernetes import client, config, utils, watch
from kubernetes.informer import SharedInformer
from kubernetes.leaderelection import electionconfig, leaderelection
from kubernetes.leaderelection.resourcelock.leaselock import LeaseLock

config.load_kube_config()
core = client.CoreV1Api()
apps = client.AppsV1Api()

DEPLOYMENT = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "web"},
    "spec": {
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "web"}]}},
    },
}


@pytest.fixture
def namespace():
    return core.create_namespace({"metadata": {"generateName": "python-"}}).metadata.name


def config_map(name, **data):
    return client.V1ConfigMap(metadata=client.V1ObjectMeta(name=name), data=data)


def test_version_and_discovery_fit_the_models():
    assert client.VersionApi().get_code().major == "1"
    assert client.CoreApi().get_api_versions().versions == ["v1"]
    assert "apps" in [group.name for group in client.ApisApi().get_api_versions().groups]
    assert client.AppsApi().get_api_group().preferred_version.version == "v1"
    assert "pods/status" in [resource.name for resource in core.get_api_resources().resources]


@pytest.mark.parametrize(
    "api, method",
    [
        ("CoreV1Api", "list_namespace"),
        ("CoreV1Api", "list_service_for_all_namespaces"),
        ("CoreV1Api", "list_config_map_for_all_namespaces"),
        ("RbacAuthorizationV1Api", "list_cluster_role"),
        ("RbacAuthorizationV1Api", "list_cluster_role_binding"),
        ("SchedulingV1Api", "list_priority_class"),
        ("FlowcontrolApiserverV1Api", "list_flow_schema"),
        ("FlowcontrolApiserverV1Api", "list_priority_level_configuration"),
        ("ApiregistrationV1Api", "list_api_service"),
        ("NetworkingV1Api", "list_service_cidr"),
    ],
)
def test_what_a_cluster_starts_with_fits_the_models(api, method, until):
    items = until(lambda: getattr(getattr(client, api)(), method)().items)
    assert all(item.metadata.creation_timestamp.tzinfo for item in items)


def test_what_controllers_write_fits_the_models(namespace, until):
    utils.create_from_dict(client.ApiClient(), DEPLOYMENT, namespace=namespace)
    assert apps.patch_namespaced_deployment_scale("web", namespace, {"spec": {"replicas": 2}}).spec.replicas == 2

    until(lambda: apps.read_namespaced_deployment_status("web", namespace).status.replicas == 2)
    assert [pod.status.phase for pod in core.list_namespaced_pod(namespace).items] == ["Pending"] * 2
    until(lambda: "SuccessfulCreate" in [event.reason for event in core.list_namespaced_event(namespace).items])


def test_each_kind_of_patch(namespace):
    def patch(body, **options):
        return core.patch_namespaced_config_map("a", namespace, body, **options).data

    applied = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"apply": "é"}}
    apply = {"_content_type": "application/apply-patch+yaml", "field_manager": "python", "force": True}
    assert patch(applied, **apply) == {"apply": "é"}
    assert patch({"data": {"strategic": "1"}}) == {"apply": "é", "strategic": "1"}
    assert patch([{"op": "remove", "path": "/data/apply"}]) == {"strategic": "1"}
    assert patch({"data": {"strategic": None}}, _content_type="application/merge-patch+json") is None


def test_options_in_pythons_spelling(namespace):
    for name in "abc":
        core.create_namespaced_config_map(namespace, config_map(name), pretty="true")
    core.create_namespaced_config_map(namespace, config_map("dry"), dry_run="All")

    mine = {"field_selector": "metadata.name!=kube-root-ca.crt", "limit": 2, "watch": False}
    first = core.list_namespaced_config_map(namespace, **mine)
    rest = core.list_namespaced_config_map(namespace, _continue=first.metadata._continue, **mine)
    assert [item.metadata.name for item in first.items + rest.items] == ["a", "b", "c"]

    deleted = core.delete_namespaced_config_map("a", namespace, orphan_dependents=False, grace_period_seconds=0)
    assert deleted["status"] == "Success"


def test_errors_carry_a_status(namespace):
    stale = core.create_namespaced_config_map(namespace, config_map("a"))
    core.replace_namespaced_config_map("a", namespace, config_map("a", changed="yes"))

    for reason, call in {
        "Conflict": lambda: core.replace_namespaced_config_map("a", namespace, stale),
        "AlreadyExists": lambda: core.create_namespaced_config_map(namespace, config_map("a")),
        "Invalid": lambda: core.create_namespaced_config_map(namespace, config_map("A")),
        "NotFound": lambda: core.read_namespaced_config_map("b", namespace),
    }.items():
        with pytest.raises(client.ApiException) as raised:
            call()
        assert json.loads(raised.value.body)["reason"] == reason

    # Programs match on the HTTP reason phrase too.
    assert re.match(r"\(404\)\nReason: Not Found", str(raised.value))


def test_a_watch_resumes_from_a_version(namespace):
    created = core.create_namespaced_config_map(namespace, config_map("a"))
    core.patch_namespaced_config_map("a", namespace, {"data": {"text": "line\n" * 100_000}})
    core.delete_namespaced_config_map("a", namespace)

    events = watch.Watch().stream(
        core.list_namespaced_config_map,
        namespace,
        field_selector="metadata.name=a",
        resource_version=created.metadata.resource_version,
        allow_watch_bookmarks=True,
        timeout_seconds=30,
    )
    changed = next(events)
    assert (changed["type"], len(changed["object"].data["text"])) == ("MODIFIED", 500_000)
    assert next(events)["type"] == "DELETED"


def test_an_informer_follows_its_selector(namespace):
    seen = queue.Queue()
    informer = SharedInformer(core.list_namespaced_secret, namespace=namespace, label_selector="tier in (a, b)")
    for kind in ["ADDED", "MODIFIED", "DELETED"]:
        informer.add_event_handler(kind, lambda _, kind=kind: seen.put(kind))
    informer.start()

    core.create_namespaced_secret(namespace, {"metadata": {"name": "s", "labels": {"tier": "a"}}})
    assert seen.get(timeout=30) == "ADDED"
    for tier, expected in [("b", "MODIFIED"), ("c", "DELETED")]:
        core.patch_namespaced_secret("s", namespace, {"metadata": {"labels": {"tier": tier}}})
        assert seen.get(timeout=30) == expected

    informer.stop()


def test_one_candidate_gets_the_lease(namespace):
    def candidate(name):
        lock = LeaseLock("leader", namespace, name)
        return leaderelection.LeaderElection(electionconfig.Config(lock, 60, 30, 5, lambda: None, lambda: None))

    first = candidate("first")
    assert first.try_acquire_or_renew()
    assert not candidate("second").try_acquire_or_renew()
    assert first.try_acquire_or_renew()


def test_a_token_names_its_account(namespace):
    core.create_namespaced_service_account(namespace, {"metadata": {"name": "robot"}})
    token = core.create_namespaced_service_account_token("robot", namespace, {"spec": {"audiences": []}}).status.token

    review = client.AuthenticationV1Api().create_token_review({"spec": {"token": token}})
    assert review.status.user.username == f"system:serviceaccount:{namespace}:robot"

    asked = {"user": review.status.user.username, "resourceAttributes": {"verb": "list", "resource": "secrets"}}
    assert client.AuthorizationV1Api().create_subject_access_review({"spec": asked}).status.allowed is False
