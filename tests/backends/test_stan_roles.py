"""Which terms of a Stan program are its prior. Nothing is compiled; stanc only checks the program of the prior."""

import pytest

from crossbayes.backends.stan import toolchain
from crossbayes.backends.stan.hand_written.noncentring import noncentred
from crossbayes.backends.stan.hand_written.prior_source import PriorSource
from crossbayes.backends.stan.hand_written.roles import Roles
from crossbayes.backends.stan.hand_written.syntax import parsed

FRAME = """
functions {{
  real scored(vector y, real m) {{ return normal_lpdf(y | m, 1); }}
  void everything_lp(vector y, real m) {{ m ~ normal(0, 1); y ~ normal(m, 1); }}
}}
data {{ int N; vector[N] y; vector[N] x; array[N] int g; real limit; real m0; }}
transformed data {{ vector[N] logs = log(y); }}
parameters {{ real m; real<lower=0> s; vector[3] b; real<lower=limit> late; }}
transformed parameters {{ {} }}
model {{ {} }}
"""
Y, M = "y ~ normal(m, s);", "normal_lpdf(m | 0, 1)"


def read(model, transformed="", observed=None):
    tools = toolchain.ready(print)
    tree = parsed(FRAME.format(transformed, model), tools)
    roles = Roles(tree, observed)
    tools.stanc(PriorSource(tree, roles).text, "--allow-undefined", "--o=unused.hpp")
    return tree, roles


@pytest.mark.parametrize(
    ("model", "outcomes", "prior"),
    [
        (f"m ~ normal(0, 1); {Y}", "y", [M]),
        (f"target += {M} + normal_lpdf(y | m + x, s);", "y", [M]),
        ("target += normal_lpdf(logs | m, s) - sum(logs);", "y", []),
        ("m ~ normal(0, 1); (y - m * x) ~ normal(0, s);", "x y", [M]),
        ("vector[N] e = y - m; e ~ normal(0, s);", "y", []),
        ("for (i in 1:N) target += log(inv_logit(b[g[i]]));", "g", []),
        ("target += scored(y, m); m ~ normal(m0, 1);", "y", ["normal_lpdf(m | m0, 1)"]),
        (f"for (i in 1:size(y)) b[g[i]] ~ std_normal(); {Y}", "y", ["std_normal_lpdf(b[g[i]])"]),
        (f"segment(b, 1, N) ~ std_normal(); {Y}", "y", ["std_normal_lpdf(segment(b, 1, N))"]),
        (f"1 ~ bernoulli_logit(m); {Y}", "y", []),
        (f"for (i in 1:N) {{ if (y[i] > 0) continue; target += m; }} {Y}", "y", []),
        (f"{Y} target += 3 * normal_lccdf(limit | m, s);", "limit y", []),
        (f"{Y} target += -N * normal_lccdf(0 | m, s);", "y", []),
        (
            f"{Y} s ~ normal(m, 2); target += -normal_lccdf(0 | m, 2);",
            "y",
            ["normal_lpdf(s | m, 2)", "normal_lccdf(0 | m, 2)"],
        ),
        (f"{Y} target += -log(s);", "y", ["log(s)"]),
        (f"real lp = {M}; lp = lp + normal_lpdf(y | m, s); target += lp;", "y", [M]),
        (f"{{ real v = y[1]; }} {{ real v = 2; m ~ normal(0, v); }} {Y}", "y", ["normal_lpdf(m | 0, v)"]),
    ],
)
def test_the_prior_is_what_reads_no_outcome(model, outcomes, prior):
    roles = read(model)[1]
    assert (sorted(roles.outcomes), [term.expr.text for term in roles.prior], roles.doubts) == (
        outcomes.split(),
        prior,
        [],
    )


@pytest.mark.parametrize(
    "model",
    [
        f"m - m0 ~ normal(0, 1); {Y}",
        f"m ~ normal(mean(y), 1); {Y}",
        f"target += -exp(m) * sum(x); {Y}",
        "target += -N * log(s); target += -dot_self(y - m) / s^2;",
        f"target += {M} + log(2) + normal_lpdf(y | m, s);",
        "everything_lp(y, m);",
        f"late ~ normal(m, s); {Y}",
    ],
)
def test_what_cannot_be_told_is_left_to_the_author(model):
    assert read(model)[1].doubts
    assert not read(model, observed=["y"])[1].doubts


def test_a_censored_parameter_can_be_listed_as_observed():
    roles = read(f"late ~ normal(m, s); {Y}", observed=["y", "late"])[1]
    assert (roles.prior, "late" in roles.parameters) == ([], False)


def test_every_kind_of_statement_is_written_out_again():
    transformed = "real q = -m^2 + b' * b; jacobian += q; ordered[2] two = [m, m + s]'; cov_matrix[1] c = [[s]];"
    model = """real w; vector[2] k; tuple(real, int) t = (m, 1); (w, k) = (q, two);
    k[1] *= {1, 2}[1] + (m > 0 ? t.1 : 2);
    for (v in k) { if (v > 9) break; v ~ normal(w, c[1, 1]) T[, 3]; } while (w < 0) w += 1;
    profile("a") { print("m", m); target += normal_lupdf(b[2:] | k[:], 1); }"""
    assert len(read(model, transformed)[1].prior) == 3


@pytest.mark.parametrize(
    ("model", "ends"),
    [
        ("b ~ normal(m, s);", {"offset": "(m)", "multiplier": "(s)"}),
        ("for (j in 1:3) b[j] ~ student_t(3, x[j], root);", {"offset": "0", "multiplier": "((sqrt(s)))"}),
        ("b ~ normal(m, 2);", None),
        ("real local = s; b ~ normal(m, local);", None),
    ],
)
def test_a_hierarchy_gets_an_offset_and_a_multiplier(model, ends):
    source = noncentred(*read(model, "real root = sqrt(s);"))
    declared = source and parsed(source, toolchain.ready(print)).declared("parameters")["b"]
    assert (declared and {key: end.text for key, end in declared.ends.items()}) == ends


@pytest.mark.parametrize(
    ("parameter", "model", "words"),
    [
        ("vector<lower=limit>[N] z;", "y ~ normal(b * y0, 1); z ~ normal(b * x, 1);", "a censored z"),
        ("real<lower=most> z;", "z ~ pareto(1, 2); y ~ uniform(0, z);", "the bound `most` of z reads an outcome"),
        ("real<lower=0, upper=99> z;", "append_row(y, z) ~ normal(b, 1);", "a missing value z"),
        ("real<lower=0> z;", "target += normal_lpdf(y | z, 1) - square(z) / 2;", "may hold the prior of z"),
        ("real<lower=0> z;", "target += 7 * log(z) - 3 * z;", "no term is plainly a likelihood"),
        ("real<lower=0> z;", "z ~ normal(0, exp(b)); y ~ normal(z, exp(b));", None),
        ("real<lower=0> z;", "z ~ normal(0, 1); target += normal_lpdf((y - b) / z | 0, 1) - N * log(z);", None),
    ],
)
def test_what_a_parameter_leaves_undecided(parameter, model, words):
    source = f"""data {{ int N; vector[N] y; vector[N] x; vector[N] y0; real limit; }}
    transformed data {{ real most = max(y); }}
    parameters {{ real b; {parameter} }} model {{ b ~ normal(0, 1); {model} }}"""
    doubts = Roles(parsed(source, toolchain.ready(print)), None).doubts
    assert words in doubts[0] if words else not doubts
