"""The chains of one part on one backend, their bridge, and the search for the mass that they missed."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.processes.engines import Engine
from crossbayes.backends.protocol import Chains, Model, Settings, Start
from crossbayes.evidence.bridge.estimator import Posterior, bridge
from crossbayes.evidence.estimate import log_sum_exp
from crossbayes.evidence.health import health_of
from crossbayes.inference.fits import CellFit, sample_at
from crossbayes.inference.missed_mass import unseen_in_other_form, unvisited, with_mass_elsewhere
from crossbayes.inference.problem import Part
from crossbayes.inference.remedies import APART, RESTART, Attempt, Policy, Recipe
from crossbayes.inference.search.scouting import find_rivals, peaks_among
from crossbayes.inference.search.survey import NEEDS_A_CHAIN, Survey
from crossbayes.inference.seeds import seed_for
from crossbayes.models.ir.program import Cell
from crossbayes.models.passes.draft import Form

_CELLS_AT_FULL_LENGTH = 4
_MOST_TEMPERED, _DEAREST_TEMPERED = 150, 30_000  # dimensions, and the cost of a density
_THIN = 1e5
_CRAWLING = 150  # gradients a draw


def can_be_tempered(cell: Cell) -> bool:
    return cell.dimension <= _MOST_TEMPERED and cell.cost <= _DEAREST_TEMPERED


def crawls(chains: Chains | None) -> bool:
    return bool(chains and chains.steps.mean() > _CRAWLING)


class PartSampler:
    """Unless it is `patient`, chains that crawl or lie apart get no remedy, since tempering will cost less."""

    def __init__(self, part: Part, engine: Engine, patient: bool = True) -> None:
        self.part, self.problem, self.engine = part, part.problem, engine
        self.identity = (engine.name, part.problem.name, part.index, part.problem.round)
        self.policy = Policy(self.sample, part.other_form, part.problem.sampling.draws, self._gives_up)
        self.models: dict[Form, Model] = {}
        self.patient, self.gave_up = patient, False

    def _gives_up(self, attempt: Attempt) -> bool:
        # Beside a single known peak, a chain that lies apart has most likely got lost, and a new start is cheap.
        is_lost = crawls(attempt.chains) or (attempt.health.r_hat > APART and attempt.peaks != 1)
        self.gave_up |= (verdict := bool(not self.patient and attempt.health.reason and is_lost))
        return verdict

    def fit(self) -> CellFit:
        agreed = self.problem.agreed.get(self.part.index)
        first = agreed or Recipe(self.part.form, self.settings())
        if agreed or self.part.impropriety:  # no remedy makes an improper posterior proper
            return self.bridged(self.sample(first))
        return self._scouted(*self.policy.best(first, self.bridged, self._is_a_funnel()), first.settings)

    def _is_a_funnel(self) -> bool:
        """By the shared search: as written there is no peak, or a far thinner one than when it is not centred."""
        found = self.part.survey
        if not (found.modes and found.thinness > _THIN and (other := self.part.other_form())):
            return False
        return self.part.in_form(other).survey.thinness < found.thinness / 100

    def settings(self, modes: int = 1) -> Settings:
        """Many parts or modes share the draws out, since their errors average."""
        asked, share = self.problem.sampling, min(_CELLS_AT_FULL_LENGTH / len(self.problem.parts()) / modes, 1)
        draws, tune = (
            max(round(count * share), min(count, least)) for count, least in ((asked.draws, 500), (asked.tune, 250))
        )
        return Settings(draws, tune, asked.chains, 0, asked.target_accept, self.engine.cores)

    def sample(self, recipe: Recipe) -> Attempt:
        found, why = self.part.in_form(recipe.form).survey, ", ".join(map(str, recipe.remedies))
        if recipe.form not in self.models:
            self.models[recipe.form] = self.engine.bind(found.cell)
        self.engine.notify(f"sampling {self.problem.name}" + (f" again ({why})" if why else ""))
        settings = replace(recipe.settings, seed=seed_for(self.problem.sampling.seed, *self.identity, recipe.identity))
        chains = self.models[recipe.form].sample(settings, recipe.start or self._start(found, recipe))
        health = health_of(chains.points, int(chains.diverging.sum()))
        return Attempt(recipe, chains, health, found.peaks, found.has_peak)

    def _start(self, found: Survey, recipe: Recipe) -> Start:
        """With an agreed recipe every backend has the same points, and no metric, since nutpie takes none."""
        if self.part.index in self.problem.agreed:
            return Start(found.start(recipe.settings.chains, self.problem.rng(*self.identity[1:], "start")).points)
        return found.start(recipe.settings.chains, self.problem.rng(*self.identity, "start", recipe.identity))

    def bridged(self, attempt: Attempt, territory: Callable[[Array], Array] | None = None) -> CellFit:
        """With a `territory`, it is the evidence within that alone, and the caller must account for the rest."""
        recipe, problem, shape = attempt.recipe, self.problem, attempt.chains.points.shape
        part, model = self.part.in_form(recipe.form), self.models[recipe.form]
        cell, points = part.cell, np.nan_to_num(attempt.chains.points).reshape(-1, shape[2])
        log_density, gradient = model.gradient(points)
        posterior = Posterior(points.reshape(shape), log_density.reshape(shape[:2]), gradient.reshape(shape))

        inside = partial(part.is_inside, model)
        doubt = part.impropriety or attempt.health.reason
        estimate = bridge(
            model.evaluate,
            posterior,
            problem.rng(*self.identity, "bridge", recipe.identity),
            scales=part.survey.terrain.scales,
            cost=cell.cost,
            precision=math.inf if doubt else problem.precision,
            inside=inside if cell.leftover else territory,
        ).estimate
        weights = inside(points) * 1.0 if cell.leftover else np.ones(len(points))
        sample = sample_at(model, cell, points, weights / weights.sum(), shape[0]) if weights.sum() > 1 else None
        estimate = replace(estimate, reason=doubt or estimate.reason)
        method = "region" if cell.leftover else "bridge"
        fit = CellFit(part, model, method, estimate, sample, None, attempt.chains, posterior, recipe, attempt.health)
        if territory:
            return fit
        begun = 0 if RESTART in recipe.remedies else shape[0]
        missed = max(
            unvisited(part.survey, model, points, begun),
            unseen_in_other_form(part, estimate.value, lambda: sample),
            key=log_sum_exp,
        )
        return replace(fit, estimate=part.qualified(with_mass_elsewhere(estimate, missed)))

    def _scouted(self, attempt: Attempt, fit: CellFit, settings: Settings) -> CellFit:
        """The chains began where the shared search said. So the backend searches too, and samples what it finds."""
        found, points, value = fit.part.survey, attempt.chains.points, fit.estimate.value
        mixed = attempt.health.r_hat <= APART and math.isfinite(value)
        if not mixed and (found.has_peak or not np.isfinite(points).all()):
            return fit
        rng = self.problem.rng(*self.identity, "scouting")
        posterior, least = (fit.posterior, value) if mixed else (None, -math.inf)
        rivals = find_rivals(fit.model, found.terrain, posterior, points, least, fit.part.leads, rng)
        elsewhere = [rival.log_mass for rival in rivals]
        misled = rivalled = bool(rivals) and elsewhere[0] > least + math.log(NEEDS_A_CHAIN)
        if misled:
            second = self.policy.restarted(attempt, settings, rivals[0].start(settings.chains, rng))
            other = self.bridged(second)
            if mixed and _are_one_sample(points, second.chains.points):
                rivals, elsewhere, misled = rivals[1:], elsewhere[1:], False
            elif second.health.r_hat <= APART and other.estimate.value > least:
                fit, elsewhere = other, [least, *elsewhere[1:]]
            elif second.health.r_hat <= APART:
                elsewhere[0] = other.estimate.value
        if fit.posterior and fit.estimate.reliable:
            elsewhere += peaks_among(fit.model, found.terrain, fit.posterior, rng)
        estimate = with_mass_elsewhere(fit.estimate, elsewhere)
        leads = tuple(rival.lead for rival in rivals)
        return replace(fit, estimate=estimate, leads=leads, misled=misled, rivalled=rivalled)


def _are_one_sample(one: Array, other: Array) -> bool:
    length = min(one.shape[1], other.shape[1])
    return health_of(np.vstack([one[:, -length:], other[:, -length:]])).r_hat <= APART
