"""A hand-written PyMC model, as functions of a flat point."""

import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pymc.distributions.transforms import CircularTransform
from pytensor.graph import ancestors, graph_replace

from crossbayes.arrays import Array, Batch
from crossbayes.backends.further_terms import TermValues, Verdict, of_a_file, of_a_live_model
from crossbayes.backends.native import Given
from crossbayes.backends.ports import Outline, Port, cost_of, within_limit
from crossbayes.backends.prior_factors import FreeVariable, Prior, prior_of_variables
from crossbayes.backends.protocol import Chains, Notify, Settings, Start, rejecting
from crossbayes.backends.pymc.kernel import Kernel
from crossbayes.backends.pymc.linking import linked
from crossbayes.backends.pymc.nutpie import chains_of
from crossbayes.backends.pymc.priors import kind_of, location_and_scale
from crossbayes.backends.python_files import model_function, names_holding, users_code
from crossbayes.errors import StudyError, listing

_UNCOMPILED = "FAST_COMPILE"  # for what is called a few times


def builder(port: Port) -> Callable[[Given], Any]:
    """The file's function may return a PyMC or a Bambi model, or add to the one that is open."""
    function = model_function(port)

    def build(data: Given) -> Any:
        returned = None
        with suppress(TypeError):  # it wants an open model; any other fault shows again below
            returned = function(data)
        if "bambi" in sys.modules and isinstance(returned, sys.modules["bambi"].Model):
            returned.build()
            return returned.backend.model
        if isinstance(returned, pm.Model):
            return returned
        with pm.Model() as model:
            function(data)
        return model

    return build


def to_unconstrained(model: Any) -> Any:
    """A function from the free variables' constrained values to their unconstrained ones."""
    given = [variable.type() for variable in model.free_RVs]
    outputs = [
        variable.copy()
        if (transform := model.rvs_to_transforms[variable]) is None
        else transform.forward(variable, *variable.owner.inputs)
        for variable in model.free_RVs
    ]
    replaced = graph_replace(outputs, dict(zip(model.free_RVs, given, strict=True)), strict=False)
    return pm.compile(given, replaced, on_unused_input="ignore")


def _check_usable(model: Any) -> None:
    if discrete := [variable.name for variable in model.discrete_value_vars]:
        cure = "Marginalise it, or write a study with a finite prior."
        raise StudyError(f"{listing(discrete)} is discrete, and a bridge needs a density.", cure)
    computed = [variable for variable in ancestors([model.logp()]) if variable.owner or variable in model.value_vars]
    if any(isinstance(variable.owner and variable.owner.op, MinibatchOp) for variable in computed):
        raise StudyError("A minibatch makes the density random, so the evidence has no one value.", "Use all the rows.")
    if any(getattr(variable, "dtype", "") == "float32" for variable in computed):
        cause = "The model computes in single precision, which loses digits of the evidence."
        raise StudyError(cause, "Use floatX=float64, and float64 data.")


def _observed(model: Any) -> dict[str, Array]:
    return {each.name: pm.pytensorf.extract_obs_data(model.rvs_to_values[each]) for each in model.observed_RVs}


def _check_not_cut_to_whole(observed: dict[str, Array], data: Given) -> None:
    """PyMC drops the fractions of what a discrete variable observes, and says nothing."""
    fractions = {name: np.trunc(x) for name, x in data.items() if isinstance(x, np.ndarray) and (x % 1).any()}
    if cut := names_holding([x for x in observed.values() if x.dtype.kind == "i"], fractions):
        raise StudyError(f"{cut[0]} is observed as a count, but it is not whole numbers.", "Correct the data.")


class PyMCPort:
    """`rebuild` makes the model of a file again from other `data`."""

    def __init__(
        self,
        model: Any,
        observed: Collection[str] | None,
        rebuild: Callable[[Given], Any] | None = None,
        data: Given | None = None,
        noncentred: bool = False,
    ) -> None:
        _check_usable(model)
        self.model, self.observed, self.rebuild, self.data = model, observed, rebuild, data or {}
        self.point, start, layout, end = pt.dvector("point"), model.initial_point(), {}, 0
        self.pieces, self.stretches, bounded = dict[Any, Any](), dict[Any, Any](), list[bool]()
        centred = {each: frame for each in model.free_RVs if (frame := location_and_scale(model, each))}
        for variable in model.free_RVs:
            value, transform = model.rvs_to_values[variable], model.rvs_to_transforms[variable]
            layout[variable.name] = slice(end, end := end + start[value.name].size)
            piece = self.point[layout[variable.name]].reshape(start[value.name].shape)
            if isinstance(transform, CircularTransform):  # PyMC repeats its density without end; one turn is kept
                self.stretches[variable], piece = pt.log(np.pi) - 2 * pt.log(pt.cosh(piece)), np.pi * pt.tanh(piece)
            elif noncentred and variable in centred:
                location, scale = self._on_point(model.replace_rvs_by_values(centred[variable]))
                self.stretches[variable], piece = pt.log(scale) + pt.zeros_like(piece), location + scale * piece
            self.pieces[value] = value.type.filter_variable(piece)
            bounded += [transform is not None and transform.name != "zerosum"] * start[value.name].size
        named = [*model.free_RVs, *(each for each in model.deterministics if not self._is_random(each))]
        found = self._function([each.shape for each in model.replace_rvs_by_values(named)], _UNCOMPILED)(np.zeros(end))
        shapes = {each.name: tuple(shape.tolist()) for each, shape in zip(named, found, strict=True)}
        kept = [*layout, *within_limit({name: shape for name, shape in shapes.items() if name not in layout})]
        values = _observed(model)
        _check_not_cut_to_whole(values, self.data)
        cost = cost_of(end, max(self.data, values, key=lambda each: cost_of(0, each)))
        outcomes = names_holding(values.values(), self.data)
        self.outline = Outline(
            layout, {name: shapes[name] for name in kept}, np.array(bounded, dtype=bool), cost, outcomes, bool(centred)
        )

    @classmethod
    def of(cls, port: Port, notify: Notify) -> PyMCPort:
        with users_code(port.file):
            build = builder(port)
            opened = cls(build(port.data), port.observed, build, port.data, port.noncentred)
            if opened.evaluate(origin := np.zeros((1, len(opened.outline.bounded))))[0] == -np.inf:
                opened.complaint(origin[0])  # which raises any error that the compiled code took for a density of zero
        return opened

    def _is_random(self, deterministic: Any) -> bool:
        return not set(ancestors([deterministic], self.model.free_RVs)).isdisjoint(self.model.observed_RVs)

    def _on_point(self, outputs: list[Any]) -> list[Any]:
        return graph_replace([pt.as_tensor(each) for each in outputs], self.pieces, strict=False)

    def _function(self, outputs: list[Any], mode: str | None = None) -> Any:
        function = pm.compile([self.point], self._on_point(outputs), mode=mode, on_unused_input="ignore")
        function.trust_input = True
        return function

    def _by_point(self, function: Any, points: Array) -> list[Array]:
        with np.errstate(all="ignore"):
            return [np.array(each) for each in zip(*map(function, np.ascontiguousarray(points)), strict=True)]

    @cached_property
    def kernel(self) -> Kernel:
        (total,) = self._on_point([self.model.logp() + sum(each.sum() for each in self.stretches.values())])
        return Kernel(*linked([self.point], total))

    @cached_property
    def _values(self) -> Any:
        """The log Jacobian comes first."""
        slopes = [
            transform.log_jac_det(self.model.rvs_to_values[variable], *variable.owner.inputs).sum()
            for variable in self.model.free_RVs
            if (transform := self.model.rvs_to_transforms[variable])
        ]
        jacobian = pt.as_tensor(sum([*slopes, *(each.sum() for each in self.stretches.values())], 0.0))
        return self._function(
            self.model.replace_rvs_by_values([jacobian, *(self.model[n] for n in self.outline.shapes)])
        )

    @cached_property
    def _forward(self) -> Any:
        return to_unconstrained(self.model)

    def sample(self, settings: Settings, start: Start) -> Chains:
        return chains_of(self.kernel, settings, start)

    def gradient(self, points: Array) -> tuple[Array, Array]:
        return self.kernel.gradient(points)

    def evaluate(self, points: Array) -> Array:
        return self.gradient(points)[0]

    def density(self, points: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return rejecting(self.evaluate(points) - self._by_point(self._values, points)[0])

    def terms(self, points: Array) -> dict[str, Array]:
        return {"all": self.density(points)}

    def values(self, points: Array) -> Batch:
        found = self._by_point(self._values, points)[1:]
        return {name: np.moveaxis(x, 0, -1) * 1.0 for name, x in zip(self.outline.shapes, found, strict=True)}

    def unconstrain(self, values: Batch) -> Array:
        shaped = (
            np.moveaxis(values[name], -1, 0).reshape(-1, *self.outline.shapes[name]) for name in self.outline.layout
        )
        with np.errstate(all="ignore"):
            rows = [self._forward(*map(np.array, each)) for each in zip(*shaped, strict=True)]
            points = np.array([np.concatenate([np.ravel(x) for x in row]) for row in rows])
            for at in (self.outline.layout[variable.name] for variable in self.stretches):
                points[:, at] = np.arctanh(points[:, at] / np.pi)
        return points

    def complaint(self, point: Array) -> str:
        terms = self.model.basic_RVs + self.model.potentials
        scores = self._function(self.model.logp(terms, sum=False), _UNCOMPILED)(point)
        broken = [each.name for each, score in zip(terms, scores, strict=True) if not np.isfinite(score).all()]
        return f"The log density of {listing(broken)} is not finite." if broken else ""

    def reading(self, points: Array) -> TermValues:
        potentials = self.model.potentials
        found = self._by_point(self._function(self.model.replace_rvs_by_values(potentials), _UNCOMPILED), points)
        return TermValues(_observed(self.model), {each.name: x for each, x in zip(potentials, found, strict=True)})

    def _verdict(self, points: Array) -> Verdict:
        if not self.model.potentials and (self.model.observed_RVs or not self.rebuild):
            return Verdict()
        if not (rebuild := self.rebuild):
            return of_a_live_model(self.reading(points), self.observed)
        return of_a_file(lambda data: PyMCPort(rebuild(data), None).reading(points), self.data, self.observed)

    def prior(self, points: Array) -> Prior:
        model, verdict = self.model, self._verdict(points[:3])
        if verdict.doubt:
            return Prior.without_factors(verdict.doubt)
        variables = [
            FreeVariable(each.name, self.outline.layout[each.name], kind_of(model, each)) for each in model.free_RVs
        ]

        @cache
        def function() -> Any:
            terms = [*model.free_RVs, *(model[name] for name in verdict.prior)]
            scores = zip(terms, model.logp(terms, sum=False), strict=True)
            return self._function([(score + self.stretches.get(each, 0)).ravel() for each, score in scores])

        found = prior_of_variables(
            variables, lambda at: self._by_point(function(), at), len(verdict.prior), self.evaluate, points
        )
        return replace(found, warning=verdict.warning)
