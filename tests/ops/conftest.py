"""Fixtures for the tests of operators."""

import pytest


@pytest.fixture(params=["loaded", pytest.param("saved", marks=pytest.mark.slow)])
def folder(request):
    """Runs a test twice: with None, and then, as a slow test, with a folder to save its model in."""
    return request.getfixturevalue("tmp_path") if request.param == "saved" else None
