import json
import logging

import pytest

from fastcart.cli import main


class Shell:
    """Runs commands in an empty directory."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, command, *arguments):
        """Return the exit status, stdout and stderr."""
        return main([*command.split(), *arguments]), *self.capsys.readouterr()

    def get_output(self, command, *arguments):
        status, stdout, stderr = self.run(command, *arguments)
        assert status == 0, stderr
        return stdout

    def get_json(self, command, *arguments):
        return json.loads(self.get_output(command, *arguments, "--json"))

    def get_error(self, command, *arguments):
        """Return the one line of a command that fails without printing a result."""
        status, stdout, stderr = self.run(command, *arguments)
        assert (status, stdout) == (2, "")
        (line,) = [line for line in stderr.splitlines() if not line.startswith("Compiling")]
        assert line.startswith("error: ")
        return line


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield Shell(capsys)
    logging.getLogger("fastcart").setLevel(logging.NOTSET)
