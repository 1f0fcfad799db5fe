"""Evidence from a backend's own draws. What samples badly is tried again, as an expert would."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from crossbayes.backends.protocol import Chains, Model, Settings, Start
from crossbayes.backends.reference.written import satisfies
from crossbayes.evidence.bridge.estimator import Posterior, bridge
from crossbayes.evidence.estimate import Estimate, shares
from crossbayes.evidence.health import Health, health_of
from crossbayes.evidence.modes import Mode
from crossbayes.inference.estimators.quadrature import enumerated, ruled_out, sample_at
from crossbayes.inference.fits import CellFit, Fit
from crossbayes.inference.problem import Form, Plan
from crossbayes.inference.search.scouting import find_rivals
from crossbayes.inference.search.survey import NEEDS_A_CHAIN, Survey
from crossbayes.inference.seeds import generator_for, seed_for
from crossbayes.models import limits
from crossbayes.models.ir.coordinates import parameters_of, unconstrain
from crossbayes.models.ir.model import Array, Hypothesis
from crossbayes.models.ir.program import Cell

_HIGHER_ACCEPTANCE = (0.95, 0.99)
_MORE_DRAWS = 4
_APART = 1.2  # the R-hat of chains that are in different places
_CELLS_AT_FULL_LENGTH = 4
_RESTARTED = "started at a mode that its own search found"


@dataclass(frozen=True)
class Sampler:
    """A backend, as a run sees it."""

    name: str
    bind: Callable[[Cell], Model]
    notify: Callable[[str], None]
    cores: int = 1


@dataclass(frozen=True)
class _Attempt:
    form: Form
    survey: Survey
    model: Model
    settings: Settings
    start: Start | None  # if it was not the survey's
    chains: Chains
    health: Health
    remedies: tuple[str, ...]

    @property
    def badness(self) -> tuple[bool, bool, int, float]:
        return self.health.reason is not None, not self.health.mixes, self.health.divergences // 3, -self.health.ess


def by_sampler(plan: Plan, hypothesis: Hypothesis, sampler: Sampler, round_: int = 0) -> Fit:
    """Each `round_` has draws of its own."""
    cells, fits = plan.cells(hypothesis), []
    for index, cell in enumerate(cells):
        if cell.states is not None:
            fits.append(enumerated(sampler.bind(cell), cell, plan.form))
        elif not len((found := plan.survey(hypothesis, index)).scattered):
            fits.append(ruled_out(sampler.bind(cell), found, plan.form))
        else:
            fits.append(_CellSampler(plan, hypothesis, index, sampler, round_).fit())
    return Fit(sampler.name, hypothesis, fits)


class _CellSampler:
    def __init__(self, plan: Plan, hypothesis: Hypothesis, index: int, sampler: Sampler, round_: int) -> None:
        self.plan, self.hypothesis, self.index, self.sampler = plan, hypothesis, index, sampler
        self.identity = (plan.study.sampling.seed, sampler.name, hypothesis.name, index, round_)
        self.improper = plan.impropriety(hypothesis, index)

    def fit(self) -> CellFit:
        if agreed := self.plan.agreed.get((self.hypothesis.name, self.index)):
            return self._bridged(self._sample(*agreed, ()))
        asked, cells = self.plan.study.sampling, len(self.plan.cells(self.hypothesis))
        # Many cells share the draws out, since their errors average.
        share = min(_CELLS_AT_FULL_LENGTH / cells, 1)
        draws, tune = (
            max(round(count * share), min(count, least)) for count, least in ((asked.draws, 500), (asked.tune, 250))
        )
        first = self._sample(
            self.plan.form, Settings(draws, tune, asked.chains, 0, asked.target_accept, self.sampler.cores), ()
        )
        if self.improper:
            return self._bridged(first)
        best = first
        funnel = first.health.divergences > 0 or not first.health.mixes or first.health.ess < 0.1 * first.health.draws
        other = self.plan.other_form(self.hypothesis, self.index, first.form)
        if funnel and other:
            best, other = self._better(first, self._sample(other, first.settings, ("non-centred",))), None
        best = self._improved(best)
        fit = self._bridged(best)
        if not fit.estimate.reliable and best.health.reason is None and best.survey.peaks < 2:
            again = self._improved(
                self._sample(other, best.settings, ("non-centred",)) if other else self._longer(best)
            )
            pairs = (again, self._bridged(again)), (best, fit)
            best, fit = min(pairs, key=lambda pair: (not pair[1].estimate.reliable, pair[1].estimate.error))
        return self._scouted(best, fit, first.settings)

    def _scouted(self, attempt: _Attempt, fit: CellFit, settings: Settings) -> CellFit:
        """The chains began where the shared search said. So the backend searches too, and samples what it finds."""
        found, points, value = attempt.survey, attempt.chains.points, fit.estimate.value
        mixed = attempt.health.r_hat <= _APART and math.isfinite(value)
        if not mixed and (found.has_peak or not np.isfinite(points).all()):
            return fit
        rng = generator_for(*self.identity, "scouting")
        leads = self.plan.leads(self.hypothesis, self.index, attempt.form)
        posterior, least = (fit.posterior, value) if mixed else (None, -math.inf)
        rivals = find_rivals(attempt.model, found.terrain, posterior, points, least, leads, rng)
        elsewhere = [rival.log_mass for rival in rivals]
        misled = bool(rivals) and elsewhere[0] > least + math.log(NEEDS_A_CHAIN)
        if misled:
            remedies = (*(each for each in attempt.remedies if each == "non-centred"), _RESTARTED)
            second = self._improved(
                self._sample(attempt.form, settings, remedies, rivals[0].start(settings.chains, rng))
            )
            other = self._bridged(second)
            if mixed and _are_one_sample(points, second.chains.points):
                rivals, elsewhere, misled = rivals[1:], elsewhere[1:], False
            elif second.health.r_hat <= _APART and other.estimate.value > least:
                fit, elsewhere = other, [least, *elsewhere[1:]]
            elif second.health.r_hat <= _APART:
                elsewhere[0] = other.estimate.value
        estimate = _with_mass_elsewhere(fit.estimate, elsewhere)
        return replace(fit, estimate=estimate, leads=tuple(rival.lead for rival in rivals), misled=misled)

    @staticmethod
    def _better(earlier: _Attempt, later: _Attempt) -> _Attempt:
        return min(later, earlier, key=lambda attempt: attempt.badness)

    def _improved(self, attempt: _Attempt) -> _Attempt:
        for target in _HIGHER_ACCEPTANCE:
            if attempt.health.diverges and attempt.settings.target_accept < target:
                remedies = (*(r for r in attempt.remedies if not r.startswith("target")), f"target acceptance {target}")
                attempt = self._sample(
                    attempt.form, replace(attempt.settings, target_accept=target), remedies, attempt.start
                )
        separated = attempt.health.r_hat > _APART and attempt.survey.peaks > 1
        if not attempt.health.mixes and not separated and attempt.settings.draws <= self.plan.study.sampling.draws:
            attempt = self._better(attempt, self._longer(attempt))
        return attempt

    def _longer(self, attempt: _Attempt) -> _Attempt:
        """Goes on from the last draws, with what they show of the covariance; or starts afresh if a chain is lost."""
        settings, points = attempt.settings, attempt.chains.points
        times = int(np.clip(limits.STORED_DRAWS // points.size, 1, _MORE_DRAWS))
        settings = replace(settings, draws=times * settings.draws, tune=max(settings.tune, 1000))
        start, lost = attempt.start, attempt.health.r_hat > _APART
        if attempt.health.ess > 0 and points.shape[2] <= 200 and not (lost and attempt.survey.has_peak):
            centred = (points - points.mean(axis=1, keepdims=True)).reshape(-1, points.shape[2])
            covariance = centred.T @ centred / len(centred)
            start = Start(points[:, -1], covariance + 1e-9 * np.diag(np.diag(covariance)))
        return self._sample(attempt.form, settings, (*attempt.remedies, f"{settings.draws} draws a chain"), start)

    def _sample(
        self, form: Form, settings: Settings, remedies: tuple[str, ...], start: Start | None = None
    ) -> _Attempt:
        found = self.plan.survey(self.hypothesis, self.index, form)
        model = self.sampler.bind(found.cell)
        self.sampler.notify(
            f"sampling {self.hypothesis.name}" + (f" again ({', '.join(remedies)})" if remedies else "")
        )
        own = start
        start = start or found.start(settings.chains, generator_for(*self.identity, "start", remedies))
        chains = model.sample(replace(settings, seed=seed_for(*self.identity, remedies)), start)
        return _Attempt(
            form, found, model, settings, own, chains, health_of(chains.points, int(chains.diverging.sum())), remedies
        )

    def _bridged(self, attempt: _Attempt) -> CellFit:
        cell, model, shape = attempt.survey.cell, attempt.model, attempt.chains.points.shape
        points = np.nan_to_num(attempt.chains.points).reshape(-1, shape[2])
        log_density, gradient = model.gradient(points)
        posterior = Posterior(points.reshape(shape), log_density.reshape(shape[:2]), gradient.reshape(shape))

        def inside(points: Array) -> Array:
            return satisfies(self.hypothesis, self.plan.values, parameters_of(cell, model.values(points), len(points)))

        doubt = self.improper or attempt.health.reason
        estimate = bridge(
            model.evaluate,
            posterior,
            generator_for(*self.identity, "bridge", attempt.remedies),
            scales=attempt.survey.terrain.scales,
            cost=cell.cost,
            precision=math.inf if doubt else self.plan.study.precision,
            inside=inside if cell.leftover else None,
        ).estimate
        estimate = Estimate(estimate.value, estimate.error, doubt or estimate.reason)
        estimate = _with_mass_elsewhere(estimate, _unvisited(attempt, points))
        estimate = self.plan.qualified(estimate, self.hypothesis, self.index, attempt.form)
        weights = inside(points) * 1.0 if cell.leftover else np.ones(len(points))
        sample = sample_at(model, cell, points, weights / weights.sum(), shape[0]) if weights.sum() > 1 else None
        method = "region" if cell.leftover else "bridge"
        return CellFit(
            cell,
            attempt.form,
            model,
            method,
            estimate,
            sample,
            None,
            attempt.chains,
            posterior,
            attempt.remedies,
            attempt.health,
            attempt.settings,
        )


def _are_one_sample(one: Array, other: Array) -> bool:
    length = min(one.shape[1], other.shape[1])
    return health_of(np.vstack([one[:, -length:], other[:, -length:]])).r_hat <= _APART


def _with_mass_elsewhere(estimate: Estimate, log_masses: Sequence[float]) -> Estimate:
    missed = float(shares([estimate.value, *log_masses])[1:].sum())
    reason = "the posterior has separated modes, and the chains did not visit them all"
    return Estimate(estimate.value, math.hypot(estimate.error, missed), estimate.reason).flagged(
        reason if missed > NEEDS_A_CHAIN else None
    )


def _unvisited(attempt: _Attempt, points: Array) -> list[float]:
    """The log masses of the shared search's modes that no draw came near."""
    found, dimension = attempt.survey, points.shape[1]
    if len(found.modes) < 2:
        return []
    drawn = np.nan_to_num(unconstrain(found.cell, attempt.model.values(points)))

    def is_visited(mode: Mode, share: float) -> bool:
        if not mode.settled:
            return bool(((mode.point >= drawn.min(axis=0)) & (mode.point <= drawn.max(axis=0))).all())
        # In many dimensions the joint mode of a hierarchy lies far from its mass, but a chain began there.
        began_there = dimension > 5 and _RESTARTED not in attempt.remedies and share > 1 / attempt.settings.chains
        return began_there or bool(mode.distance(drawn).min() < math.sqrt(dimension) + 2)

    return [mode.log_mass for mode, share in zip(found.modes, found.shares, strict=True) if not is_visited(mode, share)]
