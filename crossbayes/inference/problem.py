"""What all backends share in a run: the cells of each hypothesis, their surveys, and the prior masses."""

import math
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from crossbayes.backends.protocol import Settings
from crossbayes.errors import StudyError
from crossbayes.evidence.estimate import Estimate
from crossbayes.inference.events import as_event, default_probabilities, holders, is_partition
from crossbayes.inference.prior_mass import log_prior_mass
from crossbayes.inference.search.far_tails import Paths, mass_out_of_reach, never_falls_off, paths_out
from crossbayes.inference.search.ordering import tightest_first
from crossbayes.inference.search.survey import Survey, survey
from crossbayes.inference.seeds import generator_for
from crossbayes.models.ir.model import Array, Hypothesis
from crossbayes.models.ir.program import Cell
from crossbayes.models.passes.lower import COLLAPSE_FROM_ROWS, lower
from crossbayes.studies.load import Study

UNLISTED = "(unconstrained)"
_MOST_LOST = 0.01


@dataclass(frozen=True)
class Form:
    """One way to lower a model. All have the same cells in the same order, and the same evidence."""

    noncentred: bool = False
    collapse_from: int | None = COLLAPSE_FROM_ROWS


class Plan:
    """`hypotheses` ends with an unlisted unconstrained one if posterior masses need it. Safe to share among threads."""

    def __init__(self, study: Study, form: Form | None = None, hypotheses: tuple[Hypothesis, ...] = ()) -> None:
        self.study, self.values, self.form = study, study.checked.values, form or Form()
        self.listed = tuple(tightest_first(each, self.values) for each in hypotheses or study.checked.hypotheses)
        self._leads: dict[object, list[Array]] = {}
        self.evidence_only = False  # and no more accurately than the study asks, as for the points of a curve
        self.agreed: dict[tuple[str, int], tuple[Form, Settings]] = {}  # cells to sample just so, with no remedy
        self._known: dict[object, Any] = {}
        self._lock = threading.RLock()
        seed = study.sampling.seed
        self.log_mass = {
            h.name: log_prior_mass(h, self.values, generator_for(seed, "mass", h.name)) for h in self.listed
        }
        events = {h.name: event for h in self.listed if (event := as_event(h))}
        self.event_mass = {name: self._event_mass(event) for name, event in events.items()}
        self.unconstrained = next((h.name for h in self.listed if h.unconstrained), None)
        self.within = {} if study.source.prior_probabilities else holders(self.listed, self.event_mass, self.log_mass)
        outermost = {
            name: mass for name, mass in self.event_mass.items() if self.unconstrained or name not in self.within
        }
        splits = all(h.name in events or h.unconstrained for h in self.listed) and is_partition(
            [events[name] for name in outermost],
            list(outermost.values()),
            self.values,
            generator_for(seed, "partition"),
        )
        self.partition = outermost if splits else {}  # the log masses of events that split the unconstrained model
        self.hypotheses = self.listed
        if events and not self.partition and self.unconstrained is None:
            self.unconstrained, self.log_mass[UNLISTED] = UNLISTED, Estimate(0.0)
            self.hypotheses += (Hypothesis(UNLISTED, "unconstrained", self.listed[0].at, study.checked.base),)

    def _event_mass(self, event: Hypothesis) -> Estimate:
        if not next(h for h in self.listed if h.name == event.name).pins:
            return self.log_mass[event.name]
        try:
            return log_prior_mass(event, self.values, generator_for(self.study.sampling.seed, "event", event.name))
        except StudyError:  # a finite prior's value may have no weight, and can still be substituted
            return Estimate(-math.inf)

    @property
    def prior_probabilities(self) -> dict[str, float]:
        """They add up to one without the hypotheses that lie `within` another."""
        if stated := self.study.source.prior_probabilities:
            return dict(stated)
        if self.partition and not self.unconstrained:
            total = sum(math.exp(mass.value) for mass in self.partition.values())
            return {name: math.exp(mass.value) / total for name, mass in self.event_mass.items()}
        return default_probabilities([h.name for h in self.listed], self.within)

    def is_split_by(self, whole: str, parts: Collection[str]) -> bool:
        """Whether these events of a listed model make a partition of it."""
        events = [as_event(h) or h for h in self.listed if h.name in parts]
        masses = [self.within[event.name][1] for event in events]
        return is_partition(events, masses, self.values, generator_for(self.study.sampling.seed, "partition", whole))

    def _once[T](self, key: object, compute: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._known:
                self._known[key] = compute()
            return self._known[key]

    def cells(self, hypothesis: Hypothesis, form: Form | None = None) -> list[Cell]:
        form = form or self.form

        def lowered() -> dict[str, list[Cell]]:
            twins = [each.as_stated for each in self.hypotheses if each.idle]  # for Savage-Dickey
            return lower(
                [*self.hypotheses, *twins], self.values, noncentred=form.noncentred, collapse_from=form.collapse_from
            )

        return self._once(form, lowered)[hypothesis.name]

    def other_form(self, hypothesis: Hypothesis, index: int, form: Form) -> Form | None:
        """The non-centred form of a cell, if that is another program."""
        other = Form(True, form.collapse_from)
        return (
            other
            if self.cells(hypothesis, other)[index].program != self.cells(hypothesis, form)[index].program
            else None
        )

    def survey(self, hypothesis: Hypothesis, index: int, form: Form | None = None) -> Survey:
        cell = self.cells(hypothesis, form)[index]
        rng = generator_for(self.study.sampling.seed, "survey", hypothesis.name, index)
        leads = self.leads(hypothesis, index, form)
        return self._once(
            ("survey", hypothesis.name, index, cell.program, len(leads)), lambda: survey(cell, rng, leads)
        )

    def leads(self, hypothesis: Hypothesis, index: int, form: Form | None = None) -> list[Array]:
        """Points at which a backend found mass that its chains had missed. Collapsing leaves coordinates alone."""
        return self._leads.get((hypothesis.name, index, self._is_noncentred(hypothesis, index, form or self.form)), [])

    def add_leads(self, hypothesis: Hypothesis, index: int, form: Form, points: Sequence[Array]) -> None:
        key = hypothesis.name, index, self._is_noncentred(hypothesis, index, form)
        self._leads[key] = [*self._leads.get(key, []), *points]

    def _is_noncentred(self, hypothesis: Hypothesis, index: int, form: Form) -> bool:
        return form.noncentred and self.other_form(hypothesis, index, Form(False, form.collapse_from)) is not None

    def paths_out(self, hypothesis: Hypothesis, index: int, form: Form) -> Paths:
        found = self.survey(hypothesis, index, form)
        return self._once(("paths", hypothesis.name, index, found.cell.program), lambda: paths_out(found))

    def qualified(self, estimate: Estimate, hypothesis: Hypothesis, index: int, form: Form) -> Estimate:
        """A cell's estimate, with the doubts that hold whoever made it."""
        found = self.survey(hypothesis, index, form)
        lost = self._once(("lost", hypothesis.name, index, found.cell.program), lambda: mass_out_of_reach(found))
        reason = self.impropriety(hypothesis, index)
        if reason is None and lost > _MOST_LOST:
            reason = "part of the posterior lies closer to a bound than a double can resolve; use a less extreme prior"
        return Estimate(estimate.value, math.hypot(estimate.error, lost), reason or estimate.reason)

    def impropriety(self, hypothesis: Hypothesis, index: int) -> str | None:
        """Why the cell's posterior cannot be proper. A hierarchy shows its plateau only when it is not centred."""
        improper = [name for name, parameter in hypothesis.model.parameters.items() if parameter.family.improper]
        if not improper:
            return None
        found = self.survey(hypothesis, index, Form(True, self.form.collapse_from))
        name = self._once(
            ("plateau", hypothesis.name, index), lambda: len(found.scattered) and never_falls_off(found, improper)
        )
        return (
            f"the posterior is improper: its density does not fall off along {name}; give that a proper prior"
            if name
            else None
        )
