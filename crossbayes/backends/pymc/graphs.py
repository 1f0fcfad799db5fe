"""A generated PyMC model as a function of a flat point and the inputs, which serves any data and any sizes."""

from typing import Any, Literal

import pytensor.tensor as pt
from pytensor.graph import graph_replace

from crossbayes.backends.printing import model_function
from crossbayes.backends.pymc.kernel import Code
from crossbayes.backends.pymc.linking import linked
from crossbayes.models.ir.program import Cell
from crossbayes.models.language.expressions import names_in

type Purpose = Literal["gradient", "density", "terms"]


def compiled(source: str, cell: Cell, purpose: Purpose) -> Code:
    """After the point, its arguments are where each draw's coordinates start, and the inputs.

    Its further outputs are the steps' terms, if they are the purpose; or else their sum, and then the draws' values.
    """
    model = model_function(source)(**cell.inputs)
    with model:
        by_step = _terms(model)
        terms = [by_step.get(step.name, pt.zeros(())) for step in cell.program.scored_steps]
        values = model.replace_rvs_by_values([model[draw.name] for draw in cell.program.draws])
        further = terms if purpose == "terms" else [pt.as_tensor(sum(by_step.values(), 0.0)), *values]
        outputs = [sum(term.sum() for term in model.logp(sum=False)), *further]
        point, starts = pt.dvector("point"), pt.lvector("starts")
        inputs = {
            model[name]: pt.tensor(name, dtype=value.dtype.name, shape=(None,) * value.ndim)
            for name, value in cell.inputs.items()
        }
        replacements = {data: given.astype(data.dtype) for data, given in inputs.items()}
        for i, (variable, draw) in enumerate(zip(model.value_vars, cell.program.draws, strict=True)):
            part = point[starts[i] : starts[i + 1]] if variable.ndim else point[starts[i]]
            if variable.ndim == 2:
                (rows,) = names_in(draw.sizes[0])
                part = part.reshape((inputs[model[rows]], -1))
            replacements[variable] = variable.type.filter_variable(part)
        log_density, *further = graph_replace(outputs, replacements, strict=False)
        return linked([point, starts, *inputs.values()], log_density, further, purpose == "gradient")[0]


def _terms(model: Any) -> dict[str, Any]:
    scored = [variable for variable in model.basic_RVs + model.potentials if not variable.name.endswith("__jacobian")]
    terms: dict[str, Any] = {}
    for variable, term in zip(scored, model.logp(scored, jacobian=False, sum=False), strict=True):
        step = variable.name.split("__")[0]
        terms[step] = terms.get(step, 0.0) + term.sum()
    return terms
