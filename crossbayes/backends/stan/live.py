"""A Stan program as a CmdStanModel in the caller's process."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

import cmdstanpy

from crossbayes.backends.protocol import Notify
from crossbayes.backends.stan import toolchain
from crossbayes.backends.stan.building import SAMPLER, built


def cmdstan_model(source: str, notify: Notify) -> cmdstanpy.CmdStanModel:
    """It has its own copy of the executable, which cmdstanpy finds up to date."""
    entry, folder = built(source, notify), Path(tempfile.mkdtemp(prefix="crossbayes-"))
    os.environ.setdefault("CMDSTAN", str(toolchain.ready(notify).home))  # cmdstanpy has no other way to be told
    (folder / "model.stan").write_text(source, encoding="utf-8")
    shutil.copy(entry.folder / SAMPLER, folder / "model")
    model = cmdstanpy.CmdStanModel(stan_file=folder / "model.stan")
    weakref.finalize(model, shutil.rmtree, folder, ignore_errors=True)
    return model
