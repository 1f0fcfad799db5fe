import os
from pathlib import Path

import numpy as np
import pytest

from crossbayes import BackendError
from crossbayes.backends.cache import cached
from crossbayes.backends.processes.workers import stop_idle_workers
from crossbayes.backends.stan import toolchain
from crossbayes.studies.load import Overrides, load_study
from tests.helpers import FITNESS, command, outcome_of


def test_an_interrupted_build_leaves_no_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path))

    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("kind", "key", interrupted)
    entry = cached("kind", "key", lambda folder: (folder / "whole").touch())
    assert {file.name for file in entry.folder.iterdir()} == {"whole", "seal"}
    assert cached("kind", "key", interrupted).folder == entry.folder


def filling(size):
    return lambda folder: (folder / "program").write_bytes(b"x" * size)


@pytest.mark.parametrize("name", ["program", "seal"])
@pytest.mark.parametrize("spoil", [Path.unlink, lambda file: os.truncate(file, 5), lambda f: f.write_bytes(b"y" * 20)])
def test_a_damaged_entry_is_built_again(tmp_path, monkeypatch, name, spoil):
    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path))
    spoil(cached("kind", "key", filling(20)).folder / name)
    assert (cached("kind", "key", filling(20)).folder / "program").read_bytes() == b"x" * 20


def test_past_the_limit_goes_what_was_used_longest_ago_and_is_not_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSBAYES_CACHE", str(tmp_path))
    monkeypatch.setenv("CROSSBAYES_CACHE_MB", "0.35")
    (stranger := tmp_path / "notes.txt").write_bytes(b"x" * 10**6)
    held = cached("kind", "held", filling(10**5))
    folders = {key: cached("kind", key, filling(10**5)).folder for key in ("reused", "stale")}
    for age, folder in enumerate([held.folder, *folders.values()]):
        os.utime(folder / "seal", (age, age))
    cached("kind", "reused", filling(0))
    cached("kind", "new", filling(10**5))
    assert [path.exists() for path in (stranger, held.folder, *folders.values())] == [True, True, True, False]
    monkeypatch.setenv("CROSSBAYES_CACHE_MB", "2 GB")
    with pytest.raises(BackendError, match="megabytes"):
        cached("kind", "another", filling(1))


def test_every_backend_runs_from_a_path_with_an_apostrophe_and_truncated_files_are_mended(tmp_path):
    (source := tmp_path / "study.yaml").write_text(
        "model: {priors: {m: 'Normal(0, 1)'}, likelihoods: {y: 'Normal(m, 1)'}}\ndata: {y: 1}"
    )
    programs = tmp_path / "o'brien, programs"
    for cut in (True, False):
        done = command("check", source, "--level", "density", env=os.environ | {"CROSSBAYES_PROGRAMS": str(programs)})
        assert done.returncode == 0, done.stdout
        files = [file for file in programs.rglob("*") if file.is_file() and file.name != "seal"]
        assert {".nbc", ".nbi"} <= {file.suffix for file in files}
        for file in (file for file in files if cut and "stan" not in file.parts[-3:]):  # its seal is like the others'
            os.truncate(file, file.stat().st_size // 2)


def test_new_data_of_the_same_shape_and_a_new_constant_compile_nothing():
    outcome_of(load_study(FITNESS))
    stop_idle_workers()
    rng, said = np.random.default_rng(0), []
    changed = Overrides(constants={"r": 1.3}, data={"x1": rng.normal(900, 40, 30), "x2": rng.normal(880, 40, 30)})
    findings = outcome_of(load_study(FITNESS, changed), lambda backend, message: said.append((backend, message)))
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


def test_sampling_does_not_change_the_key_of_a_stan_program_but_a_compilers_flag_does(monkeypatch):
    before = toolchain.ready(print).identity
    monkeypatch.setenv("STAN_NUM_THREADS", "1")
    assert toolchain.ready(print).identity == before
    monkeypatch.setenv("STAN_THREADS", "true")
    assert toolchain.ready(print).identity != before
