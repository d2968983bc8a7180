import logging

import pytest

from fastcart.report import page


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    logging.getLogger("fastcart").setLevel(logging.NOTSET)


@pytest.fixture
def no_images(monkeypatch):
    """Rendering takes most of the time."""
    monkeypatch.setattr(page, "render_images", lambda *_: [])
