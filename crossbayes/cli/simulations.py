"""The commands that simulate their data."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from crossbayes.cli.shared import Shared, Where, app, assignments, emit_result
from crossbayes.errors import StudyError


def _statements(given: tuple[str, ...], example: str) -> dict[str, str]:
    """Several may share an option, as in delta=0.5,sigma=1. A comma within brackets belongs to its value."""
    parts: list[str] = []
    for text in given:
        start = depth = 0
        for mark in re.finditer(r"[(\[]|[)\]]|,(?=[^,=]*=)", text):
            depth += (mark[0] in "([") - (mark[0] in ")]")
            if mark[0] == "," and not depth:
                parts.append(text[start : mark.start()])
                start = mark.end()
        parts.append(text[start:])
    stated = {name.strip(): value.strip() for name, value in assignments(tuple(parts), example).items()}
    if len(stated) < len(parts):
        raise StudyError(f"A name is stated twice in {' '.join(given)}.", "Keep one value for each.")
    return stated


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Simulated:
    """Options of the commands that simulate.

    Parameters
    ----------
    datasets
        How many data sets to simulate, at each sample size; 1000 by default.
    n
        The sample size: the rows of each variable, or a binomial's trials. For simulate, also 20,50,100 or
        20,30,...,200. By default, that of the study's data.
    n_is
        What the sample size sets: totals or constants, as n1,n2; the rows of some variables only, as x1; or rows.
    at
        NAME=VALUE gives a parameter its true value, or a distribution, instead of its prior. May be repeated.
    """

    datasets: int | None = None
    n: Annotated[str | None, Parameter(name=["--n", "-n"])] = None
    n_is: str | None = None
    at: tuple[str, ...] = ()

    @property
    def keywords(self) -> dict[str, Any]:
        return vars(self) | {"at": _statements(self.at, "--at delta=0.5")}


@app.command(sort_key=3)
def simulate(
    study: Path,
    /,
    *,
    under: str,
    simulated: Simulated = Simulated(),
    draw: tuple[str, ...] = (),
    bounds: str | None = None,
    target: float | None = None,
    sequential: bool = False,
    watch: str | None = None,
    save_data: bool = False,
    where: Where = Where(),
    shared: Shared = Shared(),
) -> int:
    """Plan a study: Bayes factors over simulated data sets. With --out, an interrupted job resumes.

    Parameters
    ----------
    study
        The study file.
    under
        The hypothesis that is true.
    draw
        How raw data arise where the model observes something prepared, as x1=z1 or "x=Normal(mu, 1)".
    bounds
        The Bayes factors that count as compelling: 10 by default, which means 1/10,10.
    target
        The chance of compelling evidence that the sample size should reach; 0.8 by default.
    sequential
        Look at each size of --n in turn, and stop at a bound.
    watch
        The hypothesis whose Bayes factor is plotted, and stops a sequential design.
    save_data
        Also write the simulated data to --out.
    """
    from crossbayes.api.simulating import simulate

    result = simulate(
        study,
        under=under,
        draw=_statements(draw, "--draw x1=z1"),
        bounds=bounds,
        target=target,
        sequential=sequential,
        watch=watch,
        save_data=save_data,
        **simulated.keywords | vars(where) | shared.keywords,
    )
    return emit_result(result, shared)


@app.command(sort_key=4)
def calibrate(
    study: Path, /, *, simulated: Simulated = Simulated(), where: Where = Where(), shared: Shared = Shared()
) -> int:
    """Test each backend on data from the prior: are probabilities calibrated, and ranks uniform?

    Parameters
    ----------
    study
        The study file.
    """
    from crossbayes.api.simulating import calibrate

    return emit_result(calibrate(study, **simulated.keywords | vars(where) | shared.keywords), shared)
