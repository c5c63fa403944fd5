"""Puts a wheel in a folder, with the archives that hold the same binary. Prints the path of skiff's own archive."""

import argparse
import gzip
import io
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GO_NAMES = {"x86_64": "amd64", "aarch64": "arm64", "linux": "linux", "darwin": "darwin"}
# Any fixed time makes the same files give the same archive. tar warns of 0.
MODIFIED = 1_000_000_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("target", help="the Rust target that it was built for")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()

    platform = [GO_NAMES[part] for part in reversed(arguments.target.split("-")) if part in GO_NAMES]
    if len(platform) != 2:
        parser.error(f"envtest has no name for {arguments.target}")

    version = arguments.wheel.name.split("-")[1]
    with zipfile.ZipFile(arguments.wheel) as wheel:
        binary = wheel.read(f"pytest_skiff-{version}.data/scripts/skiff")
    shutil.copy(arguments.wheel, arguments.folder)

    for release in kubernetes_releases():
        name = f"envtest-{release}-{'-'.join(platform)}"
        pack(arguments.folder / f"{name}.tar.gz", "controller-tools/envtest", envtest_files(binary, release))

    name = f"skiff-{version}-{arguments.target}"
    archive = arguments.folder / f"{name}.tar.gz"
    pack(archive, name, {"skiff": binary, **documents()})
    print(archive)


def kubernetes_releases() -> list[str]:
    """From the source, since a binary for another machine cannot be asked. scripts/test-dist compares the two."""
    source = (ROOT / "crates/api/release/src/version.rs").read_text()
    return re.findall(r'Self::V1_\d+ => "(v[\d.]+)"', source)


def envtest_files(binary: bytes, release: str) -> dict[str, bytes]:
    """envtest unpacks no links, so the entries are scripts. They come last: it takes them as proof of a whole folder."""
    entry = (ROOT / "packaging/envtest-entry").read_bytes()
    return {
        "skiff": binary,
        "LICENSE": (ROOT / "LICENSE").read_bytes(),
        "kubernetes-version": f"{release}\n".encode(),
        "etcd": entry,
        "kube-apiserver": entry,
        "kubectl": (ROOT / "packaging/envtest-kubectl").read_bytes(),
    }


def documents() -> dict[str, bytes]:
    patterns = ["LICENSE", "*.md", "docs/**/*", "examples/*.yaml"]
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern) if path.is_file())
    return {str(path.relative_to(ROOT)): path.read_bytes() for path in paths}


def pack(archive: Path, folder: str, files: dict[str, bytes]) -> None:
    with (
        gzip.GzipFile(archive, "wb", compresslevel=6, mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w") as tar,
    ):
        for name, content in files.items():
            entry = tarfile.TarInfo(f"{folder}/{name}")
            entry.size = len(content)
            entry.mtime = MODIFIED
            entry.mode = 0o755 if name == "skiff" or content.startswith(b"#!") else 0o644
            tar.addfile(entry, io.BytesIO(content))


if __name__ == "__main__":
    main()
