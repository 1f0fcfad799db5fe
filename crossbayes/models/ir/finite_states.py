"""Lists the values of parameters that have a finite prior. The evidence is a sum over their combinations."""

from collections.abc import Mapping

import numpy as np

from crossbayes.arrays import Array
from crossbayes.errors import StudyError
from crossbayes.models import limits
from crossbayes.models.ir.model import Hypothesis, Parameter
from crossbayes.models.language.evaluate import evaluate_once
from crossbayes.models.language.expressions import text_of
from crossbayes.models.language.laws import lists_its_values, support_of


def possible_values(parameter: Parameter, element: int, values: Mapping[str, Array]) -> Array:
    prior = parameter.prior
    if lists_its_values(prior):
        return evaluate_once(prior.base.args[0], values)
    lower, upper = (np.broadcast_to(evaluate_once(end, values), parameter.shape.size) for end in support_of(prior))
    if not upper[element] - lower[element] < limits.FINITE_STATES:
        cause = f"{text_of(prior)} has more than {limits.FINITE_STATES:,} states."
        raise StudyError(cause, "Use a coarser grid or a continuous prior.", prior.at)
    if np.ceil(lower[element]) > upper[element]:
        raise StudyError(f"{text_of(prior)} has no value between its bounds.", "Widen them.", prior.at)
    return np.arange(np.ceil(lower[element]), np.floor(upper[element]) + 1)


def finite_elements(hypothesis: Hypothesis) -> list[tuple[Parameter, int]]:
    """The elements that are summed over."""
    finite = [parameter for parameter in hypothesis.model.parameters.values() if parameter.family.finite]
    return [(parameter, i) for parameter in finite for i in hypothesis.free_elements(parameter.name)]


def has_continuous(hypothesis: Hypothesis) -> bool:
    parameters = hypothesis.model.parameters
    return any(not parameters[name].family.finite and hypothesis.free_elements(name) for name in parameters)


def check_state_count(hypothesis: Hypothesis, values: Mapping[str, Array]) -> None:
    beside = has_continuous(hypothesis)
    limit, count = limits.FINITE_STATES_BESIDE_CONTINUOUS if beside else limits.FINITE_STATES, 1
    for parameter, element in finite_elements(hypothesis):
        count *= len(possible_values(parameter, element, values))
        if count > limit:
            company = " beside continuous parameters" if beside else ""
            cause = f"The finite priors of {hypothesis.name} have more than {limit:,} states, the limit{company}."
            raise StudyError(cause, "Use a coarser grid or a continuous prior.", parameter.prior.at)
