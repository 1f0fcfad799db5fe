"""A Stan program as a CmdStanModel in the caller's process."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

import cmdstanpy

from crossbayes.backends.cache import Entry
from crossbayes.backends.stan import toolchain
from crossbayes.backends.stan.building import SAMPLER


def cmdstan_model(source: str, entry: Entry, name: str = "model.stan") -> cmdstanpy.CmdStanModel:
    """It has its own copy of the executable, which cmdstanpy finds up to date."""
    folder = Path(tempfile.mkdtemp(prefix="crossbayes-"))
    os.environ.setdefault("CMDSTAN", str(toolchain.ready(print).home))  # cmdstanpy has no other way to be told
    (folder / name).write_text(source, encoding="utf-8")
    shutil.copy(entry.folder / SAMPLER, folder / name.removesuffix(".stan"))
    model = cmdstanpy.CmdStanModel(stan_file=folder / name)
    weakref.finalize(model, shutil.rmtree, folder, ignore_errors=True)
    return model
