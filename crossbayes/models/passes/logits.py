"""Hands the backends logits where a probability is expit(...) or Phi(...), since a probability rounds to 0 or 1."""

from dataclasses import replace

from crossbayes.models.ir.program import Observe
from crossbayes.models.language.expressions import Apply, Distribution, Expr, Number, call
from crossbayes.models.language.laws import family_of
from crossbayes.models.passes.draft import Draft, Form


def use_logits(draft: Draft, form: Form) -> Draft:
    steps = list(draft.steps)
    for i, step in enumerate(steps):
        if isinstance(step, Observe) and (family := family_of(step.dist).with_logit):
            *trials, probability = step.dist.args
            if logit := _logit(probability, draft):
                steps[i] = replace(step, dist=Distribution(family, (*trials, logit)))
    return replace(draft, steps=steps)


def _logit(probability: Expr, draft: Draft) -> Expr | None:
    match draft.definition(probability):
        case Apply("expit", (x,)):
            return x
        case Apply("Phi", (x,)):
            return call("probit_logit", x)
        case Apply("index", (base, position)) if inner := _logit(base, draft):
            return call("index", inner, position)
        case Apply("-", (Number(1), complement)) if inner := _logit(complement, draft):
            return call("neg", inner)
    return None
