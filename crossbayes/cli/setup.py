"""The commands that help to get started."""

import sys
from pathlib import Path

from crossbayes.cli.shared import app, emit


@app.command(sort_key=6)
def models(*, json: bool = False) -> int:
    """List the library's ready models."""
    from crossbayes.studies.model_files import library_summary

    emit(library_summary(), "models_screen", json)
    return 0


@app.command(sort_key=7)
def init(model: str, /, *, out: Path | None = None) -> int:
    """Print a commented study for a library model. It runs as it is.

    Parameters
    ----------
    model
        A name from `crossbayes models`.
    out
        Write it to this new .yaml file, or into this folder, instead.
    """
    from crossbayes.studies.model_files import library_file, write_starter

    if out is None:
        print(library_file(model).read_text(encoding="utf-8"), end="")
    else:
        print(f"Wrote {write_starter(model, out)}.", file=sys.stderr)
    return 0


@app.command(sort_key=8)
def doctor(*, json: bool = False) -> int:
    """Explain the state of each backend."""
    from crossbayes.runners.doctor import examine

    record = examine()
    emit(record, "doctor_screen", json)
    return record["exit_code"]


@app.command(sort_key=9)
def schema() -> int:
    """Print the JSON Schema of a study file, for editors."""
    from crossbayes.studies.schema import json_schema

    emit(json_schema(), "", as_json=True)
    return 0
