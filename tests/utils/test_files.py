"""Path resolution, overwrite protection and atomic writes."""

import os
import stat

import pytest

from fastcart.utils.files import check_output_path, resolve_path, write_atomically


def has_signature(path):
    return path.read_text().startswith("fastcart")


def get_mode(path_or_descriptor):
    return stat.S_IMODE(os.stat(path_or_descriptor).st_mode)  # noqa: PTH116


def test_tilde_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    with write_atomically("~/a.npz") as file:
        file.write(b"content")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert resolve_path("~/a.npz").read_bytes() == b"content"
    assert resolve_path("~no-such-user.npz") == tmp_path / "~no-such-user.npz"


@pytest.mark.parametrize("value", ["", None, 3, b"a.npz"])
def test_invalid_path_is_rejected(value):
    with pytest.raises(ValueError, match="out must be a non-empty path"):
        resolve_path(value, "out")


def test_new_path_is_accepted_without_creating_anything(tmp_path):
    assert check_output_path(tmp_path / "a" / "b.npz", has_signature) == tmp_path / "a" / "b.npz"
    assert not list(tmp_path.iterdir())


def test_own_output_may_be_replaced(tmp_path):
    (tmp_path / "a").write_text("fastcart output")
    assert check_output_path(tmp_path / "a", has_signature) == tmp_path / "a"


@pytest.mark.parametrize("content", [b"", b"user data", b"\xff\xfe"])
def test_unrelated_file_requires_overwrite(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(ValueError, match=r"overwrite=True \(--force\)"):
        check_output_path(tmp_path / "a", has_signature)
    with pytest.raises(ValueError, match="overwrite must"):
        check_output_path(tmp_path / "a", has_signature, "no")
    assert check_output_path(tmp_path / "a", has_signature, overwrite=True) == tmp_path / "a"


@pytest.mark.parametrize("name", ["directory", "fifo", "file/child", "x" * 300], ids=lambda name: name[:10])
def test_unwritable_path_is_rejected_even_with_overwrite(tmp_path, name):
    (tmp_path / "directory").mkdir()
    (tmp_path / "file").touch()
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(ValueError, match="cannot write"):
        check_output_path(tmp_path / name, has_signature, overwrite=True)


@pytest.mark.parametrize(("denied", "message"), [("a", "read-only"), (".", "is not writable")])
def test_missing_write_permission_is_rejected(tmp_path, monkeypatch, denied, message):
    (tmp_path / "a").write_text("fastcart output")
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path / denied)  # Modes do not restrict root.
    with pytest.raises(ValueError, match=message):
        check_output_path(tmp_path / "a", has_signature)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_replaced_file_and_temp_file_keep_the_mode(tmp_path, mode):
    (tmp_path / "a").touch()
    (tmp_path / "a").chmod(mode)
    with write_atomically(tmp_path / "a") as file:
        assert get_mode(file.fileno()) == mode
    assert get_mode(tmp_path / "a") == mode


def test_new_file_follows_the_umask(tmp_path):
    (tmp_path / "reference").touch()
    with write_atomically(tmp_path / "a"):
        pass
    assert get_mode(tmp_path / "a") == get_mode(tmp_path / "reference")


def test_symbolic_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("a")
    with write_atomically(tmp_path / "link") as file:
        file.write(b"content")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "a").read_bytes() == b"content"


def test_failed_write_keeps_the_previous_content(tmp_path):
    (tmp_path / "a").write_bytes(b"previous")
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "a") as file:
        file.write(b"partial")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"previous"]
