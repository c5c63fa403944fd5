"""Writes envtest's index and the checksums for all that is in a folder, from however many platforms."""

import argparse
import hashlib
import json
from pathlib import Path
from urllib.parse import urlsplit

INDEX = "envtest-releases.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("url", help="where the folder will be served; envtest follows no relative link")
    arguments = parser.parse_args()
    folder: Path = arguments.folder

    url = urlsplit(arguments.url)
    if url.scheme not in ("http", "https") or not url.netloc:
        parser.error(f"envtest downloads over http:// and https:// only, not from {arguments.url!r}")

    releases: dict[str, dict[str, dict[str, str]]] = {}
    for archive in sorted(folder.glob("envtest-v*.tar.gz")):
        releases.setdefault(archive.name.split("-")[1], {})[archive.name] = {
            "hash": hashlib.sha512(archive.read_bytes()).hexdigest(),
            "selfLink": f"{arguments.url.rstrip('/')}/{archive.name}",
        }
    if not releases:
        parser.error(f"{folder} has no archive for envtest")
    # JSON is YAML.
    (folder / INDEX).write_text(json.dumps({"releases": releases}, indent=2) + "\n")

    files = sorted([*folder.glob("*.tar.gz"), *folder.glob("*.whl"), folder / INDEX])
    (folder / "SHA256SUMS").write_text("".join(map(checksum_line, files)))
    for archive in folder.glob("skiff-*.tar.gz"):
        archive.with_name(f"{archive.name}.sha256").write_text(checksum_line(archive))


def checksum_line(file: Path) -> str:
    return f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n"


if __name__ == "__main__":
    main()
