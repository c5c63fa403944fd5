"""Usage: compose_processes.py COMPOSE-FILE IMAGE VOLUMES

Starts the services of a compose file as plain processes, each in the folder IMAGE as its root, with its own volumes,
user and variables. It returns once all are healthy. The caller gives it namespaces that end with the test.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import yaml

PATIENCE_SECONDS = 120
# Each image's ENTRYPOINT comes from its Dockerfile.
DOCKERFILES = {"skiff": "deploy/Dockerfile", "skiff-etcd": "deploy/etcd.Dockerfile"}


def read_services(file: Path) -> dict:
    """With the defaults of the variables filled in, `extends` resolved, and paths made absolute."""
    services = yaml.safe_load(re.sub(r"\$\{\w+:-([^}]*)}", r"\1", file.read_text()))["services"]
    for name, own in services.items():
        own["volumes"] = [f"{file.parent}/{it}" if it.startswith(".") else it for it in own.get("volumes", [])]
        if extends := own.get("extends"):
            base = read_services(file.parent / extends["file"])[extends["service"]]
            environment = base.get("environment", {}) | own.get("environment", {})
            services[name] = base | own | {"volumes": base["volumes"] + own["volumes"], "environment": environment}
    return services


def mount(*arguments) -> None:
    subprocess.run(["mount", *arguments], check=True)


class Container:
    def __init__(self, name: str, service: dict, image: Path, volumes: Path):
        self.name = name
        self.service = service
        self.root = volumes / "roots" / name
        self.root.mkdir(parents=True)
        mount("--bind", image, self.root)
        for volume in [*service["volumes"], "/proc:/proc", "/etc/hosts:/etc/hosts:ro", "/dev/null:/dev/null"]:
            self.attach(volume, volumes)
        if service.get("read_only"):
            mount("-o", "remount,bind,ro", self.root)

    def attach(self, volume: str, volumes: Path) -> None:
        source, target, *options = volume.split(":")
        source = Path(os.path.normpath(volumes / source))
        target = self.root / target.lstrip("/")

        target.parent.mkdir(parents=True, exist_ok=True)
        if source.exists() and not source.is_dir():
            target.touch()
        else:
            target.mkdir(exist_ok=True)
        if not source.exists():
            # As under Docker, a new volume takes the mode of the folder that it is mounted on.
            source.mkdir(parents=True)
            source.chmod(target.stat().st_mode)
        mount("-o", ",".join(["bind", *options]), source, target)

    def spawn(self, command: list, **options) -> subprocess.Popen:
        user, group = self.service["user"].split(":")
        place = [f"--root={self.root}", f"--wd={self.service['working_dir']}", f"--setuid={user}", f"--setgid={group}"]
        variables = {"PATH": "/usr/bin"} | self.service.get("environment", {})
        return subprocess.Popen(["unshare", *place, *command], env=variables, **options)

    def start(self, entrypoint: list) -> None:
        """Returns when it is healthy, or if it has no health check, when it has succeeded."""
        process = self.spawn(self.service.get("entrypoint", entrypoint) + self.service.get("command", []))
        if "healthcheck" not in self.service:
            if process.wait(PATIENCE_SECONDS) != 0:
                sys.exit(f"{self.name} failed")
            return

        _, *check = self.service["healthcheck"]["test"]
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.spawn(check, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait() != 0:
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{self.name} did not get healthy")
            time.sleep(0.2)


def entrypoint_of(image: str, checkout: Path) -> list:
    dockerfile = (checkout / DOCKERFILES[image.split(":")[0]]).read_text()
    return yaml.safe_load(re.search(r"^ENTRYPOINT (.*)", dockerfile, re.MULTILINE)[1])


def main(file: Path, image: Path, volumes: Path) -> None:
    waiting = {name: service for name, service in read_services(file).items() if "profiles" not in service}
    # All share one network, on which their ports differ.
    with open("/etc/hosts", "a") as hosts:
        print("127.0.0.1", *waiting, file=hosts)

    while waiting:
        name = next(name for name, service in waiting.items() if waiting.keys().isdisjoint(service.get("depends_on", [])))
        service = waiting.pop(name)
        Container(name, service, image, volumes).start(entrypoint_of(service["image"], file.parent))


main(*(Path(argument).resolve() for argument in sys.argv[1:]))
