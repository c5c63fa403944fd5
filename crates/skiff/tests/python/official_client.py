"""Takes a built-in and a custom object through create, watch, patch and delete with the official client."""

from kubernetes import client, config, watch


def events(method, *arguments, **options):
    """Each event as its type and object, from the present state on."""
    return ((event["type"], event["object"]) for event in watch.Watch().stream(method, *arguments, **options))


def is_gone(method, *arguments):
    try:
        method(*arguments)
    except client.ApiException as error:
        return error.status == 404
    return False


def built_in():
    core = client.CoreV1Api()
    wanted = client.V1ConfigMap(metadata=client.V1ObjectMeta(name="a"), data={"k": "1"})
    assert core.create_namespaced_config_map("default", wanted).metadata.uid
    seen = events(core.list_namespaced_config_map, "default", field_selector="metadata.name=a")
    assert next(seen)[0] == "ADDED"
    core.patch_namespaced_config_map("a", "default", {"data": {"l": "2"}})
    kind, changed = next(seen)
    assert (kind, changed.data) == ("MODIFIED", {"k": "1", "l": "2"})
    assert core.delete_namespaced_config_map("a", "default").status == "Success"
    assert next(seen)[0] == "DELETED"
    assert is_gone(core.read_namespaced_config_map, "a", "default")


def custom():
    definitions, objects = client.ApiextensionsV1Api(), client.CustomObjectsApi()
    spec = {"type": "object", "properties": {"size": {"type": "integer"}, "fit": {"type": "string", "default": "snug"}}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    names = {"plural": "hats", "kind": "Hat"}
    definitions.create_custom_resource_definition(
        {
            "metadata": {"name": "hats.example.com"},
            "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions},
        }
    )
    for _, definition in events(definitions.list_custom_resource_definition):
        if any((it.type, it.status) == ("Established", "True") for it in definition.status.conditions or []):
            break

    hats = ("example.com", "v1", "default", "hats")
    hat = {"apiVersion": "example.com/v1", "kind": "Hat", "metadata": {"name": "a"}, "spec": {"size": 1}}
    assert objects.create_namespaced_custom_object(*hats, hat)["spec"] == {"size": 1, "fit": "snug"}
    seen = events(objects.list_namespaced_custom_object, *hats)
    assert next(seen)[0] == "ADDED"
    objects.patch_namespaced_custom_object(*hats, "a", {"spec": {"size": 2}})
    kind, changed = next(seen)
    assert (kind, changed["spec"]["size"], changed["metadata"]["generation"]) == ("MODIFIED", 2, 2)
    objects.delete_namespaced_custom_object(*hats, "a")
    assert next(seen)[0] == "DELETED"
    assert is_gone(objects.get_namespaced_custom_object, *hats, "a")


config.load_kube_config()
built_in()
custom()
print("passed")
