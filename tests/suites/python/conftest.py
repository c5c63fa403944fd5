"""Fixtures for our own tests."""

import time

import pytest


@pytest.fixture(scope="session")
def until():
    """Gives a function that calls another until its result is true, and returns that result."""

    def poll(condition):
        deadline = time.monotonic() + 30
        while not (result := condition()):
            assert time.monotonic() < deadline, "it did not happen in time"
            time.sleep(0.01)
        return result

    return poll
