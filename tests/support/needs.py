"""What a test needs from the machine."""

import os

import pytest


def need(found, what):
    """Returns `found`. Without it the test is skipped, except in CI, where it fails."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found
