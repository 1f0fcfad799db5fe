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


def compiled(source: str, cell: Cell, purpose: Purpose) -> tuple[Code, list[str]]:
    """The code, and the names of the terms. Its arguments are where each draw's coordinates start, and the inputs.

    Its further outputs are the terms, if they are the purpose; or else their sum, and then the values of the draws.
    """
    model = model_function(source)(**cell.inputs)
    with model:
        terms = _terms(model)
        values = model.replace_rvs_by_values([model[draw.name] for draw in cell.program.draws])
        further = [*terms.values()] if purpose == "terms" else [pt.as_tensor(sum(terms.values(), 0.0)), *values]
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
        code, _ = linked([point, starts, *inputs.values()], log_density, further, purpose == "gradient")
    return code, list(terms)


def _terms(model: Any) -> dict[str, Any]:
    scored = [variable for variable in model.basic_RVs + model.potentials if not variable.name.endswith("__jacobian")]
    terms: dict[str, Any] = {}
    for variable, term in zip(scored, model.logp(scored, jacobian=False, sum=False), strict=True):
        step = variable.name.split("__")[0]
        terms[step] = terms.get(step, 0.0) + term.sum()
    return terms
