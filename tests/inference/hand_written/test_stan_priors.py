"""Every constrained type of Stan, its known densities, and priors as people write them, each without data.

All are in one program, to compile once. The data `on` gives one parameter an element, and the others none.
"""

import math
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from crossbayes.backends.ports import Port
from crossbayes.backends.processes.engines import silent
from crossbayes.backends.stan.hand_written.port import StanPort
from crossbayes.backends.stan.hand_written.prior_source import SUPPORTS, TYPES
from tests.priors_alone import assert_is, log_evidence_alone, measured

LINE, POSITIVE = "real", "real<lower=0>"
EYE = "diag_matrix([1, 2]')"
KNOWN = {
    **dict.fromkeys("normal cauchy double_exponential logistic gumbel".split(), (LINE, "1, 2")),
    **dict.fromkeys("student_t skew_normal exp_mod_normal skew_double_exponential".split(), (LINE, "3, 2, 0.7")),
    **dict.fromkeys("lognormal scaled_inv_chi_square gamma inv_gamma weibull frechet".split(), (POSITIVE, "3, 2")),
    **dict.fromkeys("chi_square inv_chi_square exponential rayleigh".split(), (POSITIVE, "3")),
    **dict.fromkeys(["beta", "beta_proportion"], ("real<lower=0, upper=1>", "0.7, 3")),
    **dict.fromkeys(["multi_normal", "multi_normal_prec", "multi_normal_cholesky"], ("vector[2]", f"[1, 2]', {EYE}")),
    **dict.fromkeys(["multi_student_t", "multi_student_t_cholesky"], ("vector[2]", f"4, [1, 2]', {EYE}")),
    **dict.fromkeys(["wishart", "inv_wishart"], ("cov_matrix[2]", f"6, {EYE}")),
    **dict.fromkeys(["wishart_cholesky", "inv_wishart_cholesky"], ("cholesky_factor_cov[2]", f"6, {EYE}")),
    "std_normal": (LINE, ""),
    "loglogistic": (POSITIVE, "3, 2"),
    "pareto": ("real<lower=2>", "2, 3"),
    "pareto_type_2": ("real<lower=2>", "2, 3, 4"),
    "uniform": ("real<lower=-1, upper=3>", "-1, 3"),
    "dirichlet": ("simplex[3]", "[1, 2, 3]'"),
    "lkj_corr": ("corr_matrix[3]", "1"),
    "lkj_corr_cholesky": ("cholesky_factor_corr[3]", "2"),
}
NORMAL = "to_vector(X) ~ normal(0, 1);"
# Each with the mass of its prior: a volume, a share of the orderings, or an area under a normal density.
CASES = {family: (type_, f"X ~ {family}({args});", 1) for family, (type_, args) in KNOWN.items()} | {
    "lower": ("real<lower=1>", "X ~ normal(0, 1);", stats.norm.sf(1)),
    "upper": ("matrix<upper=1>[2, 2]", NORMAL, stats.norm.cdf(1) ** 4),
    "interval": ("row_vector<lower=1, upper=4>[2]", "", 9),
    "offset": ("real<offset=3, multiplier=2>", "target += -square(X);", math.sqrt(math.pi)),
    "ordered": ("ordered[3]", "for (k in 1:3) X[k] ~ normal(0, 2);", 1 / 6),
    "positive_ordered": ("positive_ordered[2]", NORMAL, 1 / 8),
    "simplex": ("simplex[4]", "", 1 / 6),
    "sum_to_zero_vector": ("sum_to_zero_vector[3]", NORMAL, 1 / math.sqrt(2 * math.pi)),
    "sum_to_zero_matrix": ("sum_to_zero_matrix[2, 2]", NORMAL, (2 * math.pi) ** -1.5),
    "unit_vector": ("unit_vector[2]", "", 2 * math.pi),
    "row_stochastic": ("row_stochastic_matrix[1, 3]", "", 1 / 2),
    "column_stochastic": ("column_stochastic_matrix[3, 1]", "", 1 / 2),
    "corr_matrix": ("corr_matrix[3]", "", math.pi**2 / 2),
    "cholesky_factor_corr": ("cholesky_factor_corr[2]", "", 2),
    "cov_matrix": ("cov_matrix[1]", "X[1, 1] ~ normal(0, 1);", 1 / 2),
    "cholesky_factor_cov": ("cholesky_factor_cov[2, 1]", NORMAL, 1 / 2),
    "vague_gamma": (POSITIVE, "X ~ inv_gamma(0.001, 0.001);", 1),
    "cut_gamma": ("real<lower=1>", "target += gamma_lpdf(X | 2, 3);", stats.gamma.sf(3, 2)),
    "truncated": ("real<lower=1>", "X ~ normal(0, 1) T[1, ];", 1),
    "truncated_elsewhere": ("real<lower=1>", "X ~ normal(0, 1) T[0, ];", 2 * stats.norm.sf(1)),
    "narrow_uniform": ("real<lower=0, upper=9>", "X ~ uniform(-1, 5);", 5 / 6),
    "twice": (LINE, "X ~ normal(0, 1); X ~ normal(0, 1);", 1 / math.sqrt(4 * math.pi)),
    "of_itself": (LINE, "X ~ normal(X / 2, 1);", 2),
    "without_jacobian": (POSITIVE, "log(X) ~ normal(0, 1);", math.exp(0.5)),
    "with_jacobian": (POSITIVE, "log(X) ~ normal(0, 1); target += -log(X);", 1),
    "hierarchy": ("vector[300]", "X[1] ~ cauchy(0, 1); X[2:] ~ cauchy(X[:299], 1);", 1),
    "circle": ("vector[2]", "X ~ normal(reverse(X) / 2, 1);", 4 / 3),
    "mixture": (LINE, "target += log_mix(0.3, normal_lpdf(X | 0, 1), normal_lpdf(X | 1, 2));", 1),
    "in_a_function": (POSITIVE, "standard_lp(X);", 1 / 2),
    "own_density": (LINE, "X ~ squared();", math.sqrt(math.pi)),
    "rejected": (LINE, 'X ~ normal(0, 1); if (X > 1) reject("too large");', stats.norm.cdf(1)),
    "by_sign": (LINE, "if (X > 0) X ~ normal(0, 1); else X ~ normal(0, 2);", 1),
    "walk": ("vector[5]", "for (t in 2:5) X[t] ~ normal(X[t - 1], 1);", ("-inf to inf", 1)),
    "jeffreys": (POSITIVE, "target += -log(X);", ("0 to inf", 1)),
    "flat_ordered": ("ordered[2]", "", ("-inf to inf", 2)),
    "negative_scale": ("vector[2]", "X[1] ~ normal(0, 1); X[2] ~ normal(0, X[1]);", "Scale parameter is -"),
}
SPECIAL = ["dependent_bound", "constrained_later", "brms"]


def source():
    declared = [f"array[on[{i}]] {type_} x{i};" for i, (type_, _, _) in enumerate(CASES.values(), 1)]
    stated = [f"if (on[{i}]) {{ {text.replace('X', f'x{i}[1]')} }}" for i, (_, text, _) in enumerate(CASES.values(), 1)]
    a, b, c = (f"on[{len(CASES) + i}]" for i in (1, 2, 3))
    return f"""
functions {{
  void standard_lp(real x) {{ x ~ normal(0, 1); }}
  real squared_lpdf(real x) {{ return -square(x); }}
}}
data {{ array[{len(CASES) + 3}] int on; }}
parameters {{
  {" ".join(declared)}
  vector<lower=0, upper=2>[{a}] top; vector<lower=0, upper=top>[{a}] below;
  vector[{b}] free;
  vector<lower=0>[2 * {c}] sd; vector<lower=0>[{c}] effect;
}}
transformed parameters {{
  vector<lower=0>[{b}] shifted = free + 1;
  real lprior = 0;
  lprior += student_t_lpdf(sd | 3, 0, 2.5) - 2 * {c} * student_t_lccdf(0 | 3, 0, 2.5);
  lprior += normal_lpdf(effect | 0, 1);
}}
model {{ {" ".join(stated)} free ~ normal(0, 1); target += lprior; }}
"""


@cache
def port_of(case):
    on = np.array([name == case for name in (*CASES, *SPECIAL)], dtype=float)
    return StanPort(Port("all.stan", "stan", Path("all.stan"), source(), {"on": on}, ()), silent)


def test_every_density_that_is_taken_as_normalised_is_here():
    assert {*KNOWN} == {*SUPPORTS, *TYPES}


@pytest.mark.parametrize("case", KNOWN)
def test_a_known_density_has_the_log_evidence_zero(case):
    assert measured(port_of(case)).log_mass.error == 0
    assert_is(log_evidence_alone(port_of(case)), 0, 0.04)


@pytest.mark.parametrize("case", [case for case in CASES if case not in KNOWN])
def test_the_mass_of_a_prior(case):
    mass, want = measured(port_of(case), 0.001), CASES[case][2]
    if isinstance(want, str):
        assert want in mass.log_mass.reason.text
    elif isinstance(want, tuple):
        assert [(each.over, each.elements) for each in mass.improper] == [want]
        assert_is(mass.log_mass, 0)
    else:
        assert mass.improper == ()
        assert_is(mass.log_mass, math.log(want), 0.002)


@pytest.mark.parametrize("case", list(CASES)[len(KNOWN) :][:16])
def test_a_constrained_type_has_the_log_evidence_zero(case):
    assert_is(log_evidence_alone(port_of(case)), 0, 0.04)


@pytest.mark.parametrize(("case", "want"), list(zip(SPECIAL, [2, stats.norm.cdf(1), 1 / 2], strict=True)))
def test_priors_over_several_declarations(case, want):
    assert_is(measured(port_of(case), 0.001).log_mass, math.log(want), 0.002)
