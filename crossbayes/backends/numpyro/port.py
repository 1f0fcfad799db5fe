"""A hand-written NumPyro model, as functions of a flat point."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import dropwhile
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions.transforms import AffineTransform, biject_to
from numpyro.distributions.util import sum_rightmost
from numpyro.infer.util import initialize_model, potential_energy

from crossbayes.arrays import Array, Batch
from crossbayes.backends.further_terms import TermValues, Verdict, of_a_file, of_a_live_model
from crossbayes.backends.native import Given
from crossbayes.backends.numpyro.batched import BatchedModel
from crossbayes.backends.numpyro.priors import kind_of, location_and_scale
from crossbayes.backends.ports import Outline, Port, within_limit
from crossbayes.backends.prior_factors import FreeVariable, Prior, prior_of_variables
from crossbayes.backends.protocol import Notify, batch_size, batches
from crossbayes.backends.python_files import model_function, names_holding, users_code
from crossbayes.errors import StudyError, listing

_ONLY_MOVES_DATA = "broadcast_in_dim convert_element_type reshape slice squeeze transpose gather jit pjit".split()


def latent_sites(model: Any, values: dict[str, Any]) -> dict[str, Any]:
    def value_or_any(site: dict[str, Any]) -> Any:
        if site["type"] == "sample" and not site["is_observed"]:
            return (
                values[site["name"]]
                if site["name"] in values
                else site["fn"].support.feasible_like(jnp.zeros(site["fn"].shape()))
            )
        return None

    trace = handlers.trace(handlers.substitute(handlers.seed(model, 0), substitute_fn=value_or_any)).get_trace()
    return {name: site for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"]}


def _continuous(sites: dict[str, Any]) -> dict[str, Any]:
    discrete = {name: site for name, site in sites.items() if site["fn"].support.is_discrete}
    if endless := [name for name, site in discrete.items() if not site["fn"].has_enumerate_support]:
        raise StudyError(f"{listing(endless)} is discrete, and cannot be enumerated.", "Sum it out in the model.")
    if discrete and not find_spec("funsor"):
        raise StudyError(f"NumPyro needs funsor to sum over {listing(discrete)}.", "Run: pip install funsor")
    return {name: site for name, site in sites.items() if name not in discrete}


def _equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jax.tree.leaves(equation.params):
            yield from _equations(inner) if hasattr(inner, "eqns") else ()


def _cost_in_double_precision(function: Callable[[Any], Any], dimension: int) -> int:
    equations = list(_equations(jax.make_jaxpr(function)(np.zeros(dimension))))
    outputs = [(each.primitive.name, out.aval) for each in equations for out in each.outvars]
    single = {name for name, out in outputs if name not in _ONLY_MOVES_DATA and getattr(out, "dtype", "") == "float32"}
    if single:
        cause = f"The model computes in single precision ({listing(sorted(single), 4)}), which loses digits."
        raise StudyError(cause, "Call numpyro.enable_x64() before making any array, or pass the data as arguments.")
    return 10 + dimension + max((getattr(out, "size", 1) for _, out in outputs), default=0)


def _check_all_rows_count(trace: dict[str, Any]) -> None:
    for name, site in trace.items():
        if site["type"] == "plate" and len(site["value"]) < site["args"][0]:
            cause = f"The plate {name} takes a subsample, so the evidence has no one value."
            raise StudyError(cause, "Leave subsample_size out.")


def _score_of(site: dict[str, Any]) -> Any:
    return site["fn"].log_prob(site["value"]) * (1 if site["scale"] is None else site["scale"])


class NumPyroPort(BatchedModel):
    """`model` takes no arguments. `rebuild` runs the model of a file on other `data`."""

    def __init__(
        self,
        model: Callable[[], Any],
        observed: Collection[str] | None,
        rebuild: Callable[[Given], Any] | None = None,
        data: Given | None = None,
        noncentred: bool = False,
    ) -> None:
        self.model, self.observed, self.rebuild, self.data = model, observed, rebuild, data or {}
        self.latent, self.functions = latent_sites(model, {}), dict[object, Any]()
        self.sites, layout, end, bounded = _continuous(self.latent), {}, 0, list[bool]()
        self.free_shapes = {
            name: biject_to(site["fn"].support).inverse_shape(np.shape(site["value"]))
            for name, site in self.sites.items()
        }
        for name, shape in self.free_shapes.items():
            layout[name] = slice(end, end := end + math.prod(shape))
            support = self.sites[name]["fn"].support
            bounded += [not any(word in repr(support) for word in ("Real", "ZeroSum"))] * math.prod(shape)
        self.layout, self.potential = layout, partial(potential_energy, handlers.seed(model, 0), (), {})
        self.shifted = list[str]()
        trace, other = (self._trace(model, np.full(end, x))[0] for x in (0.0, 0.37))
        _check_all_rows_count(trace)
        frames = {name: [location_and_scale(each[name]["fn"]) for each in (trace, other)] for name in layout}
        centred = [name for name, (one, two) in frames.items() if one and two and not np.array_equal(one[1], two[1])]
        derived = {name: np.shape(site["value"]) for name, site in trace.items() if site["type"] == "deterministic"}
        if len(self.sites) < len(self.latent):  # NumPyro's own preparation sums over the discrete sites
            self.potential, derived = initialize_model(jax.random.key(0), model, validate_grad=False).potential_fn, {}
            centred = []
        self.shifted = centred if noncentred else []
        shapes = {name: np.shape(trace[name]["value"]) for name in (*layout, *within_limit(derived))}
        cost = _cost_in_double_precision(lambda point: self.potential(self._free(point)), end)
        outcomes = names_holding([site["value"] for site in trace.values() if site.get("is_observed")], self.data)
        self.outline = Outline(layout, shapes, np.array(bounded, dtype=bool), cost, outcomes, bool(centred))
        super().__init__(cost, {})

    @classmethod
    def of(cls, port: Port, notify: Notify) -> NumPyroPort:
        with users_code(port.file):
            function = model_function(port)
            return cls(lambda: function(port.data), port.observed, function, port.data, port.noncentred)

    def _free(self, point: Any) -> dict[str, Any]:
        return {name: jnp.reshape(point[self.layout[name]], shape) for name, shape in self.free_shapes.items()}

    def _trace(self, model: Callable[[], Any], point: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """With the log Jacobian of each parameter, by independent part."""
        free, slopes = self._free(point), {}

        def constrained(site: dict[str, Any]) -> Any:
            if site["type"] != "sample" or site["name"] not in free:
                return None
            transform, own = biject_to(site["fn"].support), free[site["name"]]
            if site["name"] in self.shifted and (frame := location_and_scale(site["fn"])):
                transform = AffineTransform(*frame)
            slopes[site["name"]] = transform.log_abs_det_jacobian(own, value := transform(own))
            return value

        return handlers.trace(
            handlers.substitute(handlers.seed(model, 0), substitute_fn=constrained)
        ).get_trace(), slopes

    def _score(self, point: Any, inputs: object) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        trace, slopes = self._trace(self.model, point)
        centred = self._free(point) | {name: trace[name]["value"] for name in self.shifted}
        total = sum(jnp.sum(slopes[name]) for name in self.shifted) - self.potential(centred)
        values = {name: jnp.asarray(trace[name]["value"], float) for name in self.outline.shapes}
        return total, {"all": total - sum(jnp.sum(each) for each in slopes.values())}, values

    def _compiled(self, job: object, build: Callable[[Any], Callable[..., Any]], *example: Any) -> Any:
        if job not in self.functions:
            self.functions[job] = jax.jit(build(self._score)).lower(*example, self.inputs).compile()
        return self.functions[job]

    def unconstrain(self, values: Batch) -> Array:
        def flat(given: dict[str, Any]) -> Any:
            sites = latent_sites(self.model, given)
            return jnp.concatenate([biject_to(sites[n]["fn"].support).inv(given[n]).ravel() for n in self.layout])

        if "unconstrain" not in self.functions:
            self.functions["unconstrain"] = jax.jit(jax.vmap(flat))
        shaped = {
            name: np.moveaxis(values[name], -1, 0).reshape(-1, *self.outline.shapes[name]) for name in self.layout
        }
        return np.array(self.functions["unconstrain"](shaped))

    def complaint(self, point: Array) -> str:
        sites = self._trace(self.model, point)[0].items()
        broken = [name for name, site in sites if site["type"] == "sample" and not np.isfinite(_score_of(site)).all()]
        return f"The log density of {listing(broken)} is not finite." if broken else ""

    def _reading(self, model: Callable[[], Any], points: Array) -> TermValues:
        """A site that observes something computed from parameters is a further term, as a factor is."""
        traces, observed, terms = [self._trace(model, point)[0] for point in points], {}, {}
        for name, site in ((name, site) for name, site in traces[0].items() if site.get("is_observed")):
            values = [np.asarray(trace[name]["value"]) for trace in traces]
            if site["infer"].get("is_auxiliary") or not np.array_equal(values[0], values[-1], equal_nan=True):
                terms[name] = np.array([_score_of(trace[name]) for trace in traces])
            else:
                observed[name] = values[0]
        return TermValues(observed, terms)

    def _verdict(self, points: Array) -> Verdict:
        if not (usual := self._reading(self.model, points)).terms and (usual.observed or not self.rebuild):
            return Verdict()
        if not (rebuild := self.rebuild):
            return of_a_live_model(usual, self.observed)
        return of_a_file(lambda data: self._reading(lambda: rebuild(data), points), self.data, self.observed)

    def prior(self, points: Array) -> Prior:
        verdict = self._verdict(points[:3])
        variables = [FreeVariable(name, self.layout[name], kind_of(site)) for name, site in self.sites.items()]
        after_discrete = list(dropwhile(self.sites.__contains__, self.latent))
        unsure = [each.name for each in variables if each.kind == "other" and each.name in after_discrete]
        if after_discrete and (unsure := [*unsure, *verdict.prior]):
            return Prior.without_factors(f"{listing(unsure)} must be normalised, and may depend on a discrete site")
        if verdict.doubt:
            return Prior.without_factors(verdict.doubt)

        def scores(point: Any) -> list[Any]:
            trace, slopes = self._trace(self.model, point)
            found = []
            for name in (*self.sites, *verdict.prior):
                score = jnp.asarray(_score_of(trace[name]))
                slope = jnp.asarray(slopes.get(name, jnp.zeros(score.shape)))
                axes = min(score.ndim, slope.ndim)
                found.append(
                    (sum_rightmost(score, score.ndim - axes) + sum_rightmost(slope, slope.ndim - axes)).ravel()
                )
            return found

        scored, size = jax.jit(jax.vmap(scores)), batch_size(self.cost, 256)

        def in_batches(points: Array) -> list[Array]:
            parts = [scored(np.resize(batch, (size, points.shape[1]))) for batch in batches(points, size)]
            return [np.concatenate(each)[: len(points)] for each in zip(*parts, strict=True)]

        return replace(
            prior_of_variables(variables, in_batches, len(verdict.prior), self.evaluate, points),
            warning=verdict.warning,
        )
