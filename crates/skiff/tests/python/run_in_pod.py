"""Runs a command in a pod of `default` as the official client does, over a WebSocket, and prints its output."""

import sys

from kubernetes import client, config, stream


def main(pod: str, command: list[str]) -> None:
    config.load_kube_config()
    run = client.CoreV1Api().connect_get_namespaced_pod_exec
    print(stream.stream(run, pod, "default", command=command, stdout=True, stderr=True), end="")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
