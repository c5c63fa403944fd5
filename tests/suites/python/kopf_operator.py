"""An operator of skiff's own on kopf, for test_kopf.py. Its certificate and key are in the working directory."""

import os
from typing import Any

import kopf

NAME = os.environ["OPERATOR_NAME"]


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    if NAME == "first":
        settings.admission.managed = "examples.kopf.dev"
        settings.admission.server = kopf.WebhookServer(
            addr="127.0.0.1", cafile="ca.pem", certfile="server.pem", pkeyfile="server.pem"
        )


@kopf.on.create("kopfexamples")
def created(body: kopf.Body, **_: Any) -> dict[str, str]:
    kopf.info(body, reason="Welcomed", message=f"by {NAME}")
    return {"by": NAME}


@kopf.on.field("kopfexamples", field="spec.field")
def changed(old: Any, new: Any, **_: Any) -> dict[str, Any]:
    return {"from": old, "to": new}


@kopf.on.delete("kopfexamples")
def deleted(**_: Any) -> None:
    """Having this handler makes kopf add its finalizer."""


if NAME == "first":

    @kopf.on.mutate("kopfexamples", operations=["CREATE"])
    def default(patch: kopf.Patch, **_: Any) -> None:
        patch.spec["defaulted"] = True

    @kopf.on.validate("kopfexamples", operations=["CREATE"])
    def validate(spec: kopf.Spec, warnings: list[str], **_: Any) -> None:
        if spec.get("field") == "old":
            warnings.append("old is deprecated")
        if spec.get("field") == "wrong":
            raise kopf.AdmissionError("the field is wrong", code=422)
