"""Whole pytest runs: what they print, and what they leave."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest


@pytest.fixture
def leftovers(pytester, monkeypatch):
    """Lists the processes and folders of the inner run's clusters."""
    temporary = pytester.mkdir("temporary")
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("INNER_RUN", str(pytester.path))

    def find():
        table = subprocess.run(["ps", "axeww"], env={"PATH": os.defpath}, capture_output=True, check=True).stdout
        mark = os.fsencode(f"INNER_RUN={pytester.path}")
        return [line[:100] for line in table.splitlines() if mark in line.split()] + [*temporary.glob("skiff-run-*")]

    return find


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_workers_get_their_own_clusters_and_report_why(pytester, leftovers):
    pod = {"nodeSelector": {"disk": "gold"}, "containers": [{"name": "a", "image": "a"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "picky"}, "spec": pod}
    pytester.makepyfile(f"""
import pytest

@pytest.mark.parametrize("turn", range(3))
def test_passes(skiff, turn):
    assert "picky" not in skiff.why()

def test_fails(skiff):
    skiff.apply({json.dumps(pod)})
    skiff.faults.add(fail=503, name="unused")
    skiff.clock.settle()
    assert False
""")
    result = pytester.runpytest_subprocess("-n2", "-rP")

    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(
        ["*- skiff why -*", "*Unschedulable*", "*pod/picky*", "*- skiff faults -*", "*--fail 503*"]
    )
    assert result.stdout.str().count("- skiff why -") == 1
    assert leftovers() == []


def test_a_bad_marker_is_one_line_and_leaves_nothing(pytester, leftovers):
    pytester.makepyfile("""
import pytest

@pytest.mark.parametrize("_", [
    pytest.param(0, marks=pytest.mark.skiff(node=1)),
    pytest.param(1, marks=pytest.mark.skiff(kubernetes_version="1.20")),
    pytest.param(2, marks=pytest.mark.skiff(apply="absent.yaml")),
])
def test_it(skiff, _): ...
""")
    result = pytester.runpytest_subprocess()

    result.assert_outcomes(errors=3)
    result.stdout.fnmatch_lines(["skiff: *'node'*nodes*", "skiff: *1.20*1.37*", "skiff: cannot apply absent.yaml*"])
    assert leftovers() == []


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_pytest(pytester, leftovers, ending):
    pytester.makepyfile("""
import pathlib, signal, time

def test_hangs(skiff):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pathlib.Path("started").touch()
    time.sleep(120)
""")
    with subprocess.Popen([sys.executable, "-m", "pytest"], start_new_session=True) as session:
        try:
            until((pytester.path / "started").exists)
            assert any(b"skiff-keeper" in it for it in leftovers() if isinstance(it, bytes))
        finally:
            os.killpg(session.pid, ending)
    until(lambda: leftovers() == [])
