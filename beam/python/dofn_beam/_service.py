"""Runs `dofn beam serve` beside the program that builds a pipeline."""

import atexit
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, Self


def dofn_binary() -> str:
    found = os.environ.get("DOFN_BIN") or shutil.which("dofn")
    if not found:
        raise FileNotFoundError("dofn is not on the PATH; install it, or set DOFN_BIN")
    return found


class Service:
    """An expansion service on loopback, with its workers. It ends when it is stopped, or with this program.

    `allow` is the most that it grants a step, and only one that has its `token`, so that other users of the machine get
    nothing. `arguments` are more of the command's, such as `--environment`.
    """

    def __init__(self, *arguments: str, allow: Mapping[str, Any] | None = None) -> None:
        self.token: str = os.environ.get("DOFN_BEAM_TOKEN") or secrets.token_hex()
        variables = os.environ | {"DOFN_BEAM_TOKEN": self.token}
        with tempfile.NamedTemporaryFile("w", prefix="allow-", suffix=".json") as grants:
            json.dump(allow, grants)
            grants.flush()
            own: Sequence[str] = ["--listen=0", "--until-eof", *([f"--allow={grants.name}"] if allow else [])]
            command = [dofn_binary(), "beam", "serve", *own, *arguments]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables
            )
            assert self._process.stdout
            with self._process.stdout as output:
                ready, _, address = output.readline().strip().partition(" ")
        if ready != "ready":
            self.stop()
            raise RuntimeError(f"`dofn beam serve` ended with status {self._process.returncode}; see its message above")
        self.address: str = address
        atexit.register(self.stop)

    def stop(self) -> None:
        """Tears its plugins down, and waits for it to export their spans."""
        if self._process.stdin:
            self._process.stdin.close()
        self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
