import os

import numpy as np
import pytest

from crossbayes import BackendError
from crossbayes.backends.cache import cached
from crossbayes.backends.stan import toolchain
from crossbayes.runners.launch import launch
from crossbayes.runners.study.load import Overrides, load_study
from crossbayes.runners.workers import stop_idle_workers
from tests.helpers import FITNESS, command


def test_an_interrupted_build_leaves_no_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path))

    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("kind", "key", interrupted)
    entry = cached("kind", "key", lambda folder: (folder / "whole").touch())
    assert [file.name for file in entry.iterdir()] == ["whole"]
    assert cached("kind", "key", interrupted) == entry


def test_new_data_of_the_same_shape_and_a_new_constant_compile_nothing():
    launch(load_study(FITNESS))
    stop_idle_workers()
    rng, said = np.random.default_rng(0), []
    changed = Overrides(constants={"r": 1.3}, data={"x1": rng.normal(900, 40, 30), "x2": rng.normal(880, 40, 30)})
    findings = launch(load_study(FITNESS, changed), lambda backend, message: said.append((backend, message)))
    assert {backend for backend, message in said if message.startswith("sampling")} == {"pymc", "numpyro", "stan"}
    assert not [entry for entry in said if entry[1] == "compiling"]
    assert not findings.failures


def test_a_named_cmdstan_that_is_none_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    with pytest.raises(BackendError, match="unset it"):
        toolchain.existing()


def test_without_a_network_the_error_says_what_to_do(tmp_path, monkeypatch):
    async def offline(prefix):
        raise OSError("the network is unreachable")

    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path))
    monkeypatch.setattr(toolchain, "_download", offline)
    said = []
    with pytest.raises(BackendError, match=r"(?s)unreachable.*Connect to the network.*CMDSTAN.*--backends"):
        toolchain._install(said.append)
    assert "Installing CmdStan" in said[0]


def test_a_backend_that_cannot_run_gives_exit_3_and_the_others_results(tmp_path):
    done = command("run", FITNESS, "--backends", "stan,reference", env=os.environ | {"CMDSTAN": str(tmp_path)})
    assert done.returncode == 3
    assert "328.97" in done.stdout
    assert "stan could not run" in done.stdout
