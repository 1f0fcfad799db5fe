"""Runs the checks of each level on a run's cells and fits."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from crossbayes.backends.protocol import Model
from crossbayes.backends.registry import REFERENCE
from crossbayes.crosscheck import comparisons
from crossbayes.crosscheck.checks import Check
from crossbayes.crosscheck.comparisons import Comparison
from crossbayes.crosscheck.density import check_density, points_to_test
from crossbayes.crosscheck.derivatives import check_gradient, check_jacobian
from crossbayes.crosscheck.support import check_support
from crossbayes.evidence.health import WORST_R_HAT
from crossbayes.inference.estimators.savage_dickey import Ratio
from crossbayes.inference.fits import Fit
from crossbayes.inference.problem import Form, Plan
from crossbayes.inference.seeds import generator_for
from crossbayes.models.ir.model import Array, Hypothesis

_WORK = 4e6  # points times the rows that the written model scores at each


def density_level(
    plan: Plan,
    hypothesis: Hypothesis,
    index: int,
    form: Form,
    backend: str,
    model: Model,
    draws: Array | None,
    depth: int,
) -> tuple[list[Check], float]:
    """For one cell, with the error that rounding gives its evidence.

    Without draws, the points come from the survey. `depth` multiplies their number.
    """
    cell, rng = (
        plan.cells(hypothesis, form)[index],
        generator_for(plan.study.sampling.seed, "check", hypothesis.name, index),
    )
    count = depth * int(np.clip(_WORK // sum(value.size for value in plan.values.values()), 4, 32))
    if cell.states is not None:
        bulk = points = cell.states[rng.permutation(len(cell.states))[: 32 * count]]
    else:
        found = plan.survey(hypothesis, index, form)
        if draws is not None and np.isfinite(draws).all():
            bulk = draws.reshape(-1, cell.dimension)[:: max(draws[..., 0].size // (8 * count), 1)]
        else:
            bulk = (
                found.near_posterior(4 * count, rng)
                if len(found.scattered)
                else rng.normal(size=(count, cell.dimension))
            )
        points = points_to_test(bulk, rng, count)
    check, rounding = check_density(backend, model, cell, hypothesis, plan.values, points)
    checks, few = [check], points[: min(count // 2, 8 * depth)]
    if cell.states is None and len(plan.survey(hypothesis, index, form).scattered):
        checks.append(check_jacobian(backend, model, cell, hypothesis.name, few))
        if backend != REFERENCE:
            checks.append(check_gradient(backend, model, hypothesis.name, few, rounding))
    if backend == REFERENCE and not form.noncentred:
        checks += check_support(plan, hypothesis, cell, points[: count // 2] if cell.states is None else points)
    return checks, rounding


def convergence_checks(fit: Fit) -> Iterator[Check]:
    """A backend's chains against each other. The remedies have already drawn afresh."""
    for health in (part.health for part in fit.cells if part.health):
        passed = health.r_hat <= WORST_R_HAT
        message = (
            f"{fit.backend}'s chains disagree, with R-hat {health.r_hat:.3g}. Likely cause: a stuck "
            "chain, separated modes, or an improper posterior."
        )
        failure = () if passed else ((fit.backend,), message)
        yield Check(
            "sampler", "convergence", fit.hypothesis.name, (fit.backend,), health.r_hat, WORST_R_HAT, passed, *failure
        )


def worst_of_each(checks: Sequence[Check]) -> list[Check]:
    """One check for each test, hypothesis and backend, however many cells there are."""
    worst: dict[object, Check] = {}
    for check in sorted(
        checks, key=lambda check: (not check.passed, np.nan_to_num(check.statistic / (check.limit or 1)))
    ):
        worst[check.test, check.hypothesis, check.backends] = check
    return [worst[key] for key in dict.fromkeys((check.test, check.hypothesis, check.backends) for check in checks)]


def statistical_levels(
    plan: Plan, fits: Mapping[tuple[str, str], Fit], ratios: Sequence[Ratio], rounding: float
) -> Iterator[Comparison]:
    reference = plan.listed[0].name
    for hypothesis in plan.hypotheses:
        own = [fit for (_, name), fit in fits.items() if name == hypothesis.name]
        yield from comparisons.posteriors(own)
        yield from comparisons.evidences(own, rounding)
        for fit in own:
            if hypothesis.is_event and (unconstrained := fits.get((fit.backend, str(plan.unconstrained)))):
                yield from comparisons.region_share(plan, fit, unconstrained)
    for ratio in ratios:
        yield from comparisons.methods(
            plan, ratio, fits[ratio.backend, ratio.hypothesis], fits[ratio.backend, reference], rounding
        )
