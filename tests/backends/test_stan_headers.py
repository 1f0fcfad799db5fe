import re

import numpy as np
import pytest
from scipy import stats

from crossbayes.backends.processes.engines import silent
from crossbayes.backends.stan import toolchain
from crossbayes.backends.stan.building import built
from crossbayes.backends.stan.headers import Headers
from crossbayes.backends.stan.library import Library


def read_for(code):
    return set(re.findall(r"#undef STAN_MATH_(\w+)_HPP", Headers(toolchain.ready(silent).home).further(code)))


def test_a_function_brings_what_it_calls_and_their_gradients_and_no_more():
    read = read_for("stan::math::student_t_lpdf<false>(y, nu, 0, 1); in__.read_constrain_cholesky_factor_corr<T>(k)")
    assert {"PRIM_PROB_STUDENT_T_LPDF", "PRIM_FUN_LGAMMA", "REV_FUN_LGAMMA"} <= read
    assert "REV_CONSTRAINT_CHOLESKY_CORR_CONSTRAIN" in read
    unneeded = {"PRIM_PROB_GAMMA_LPDF", "REV_FUNCTOR_ODE_BDF", "REV_CONSTRAINT_SIMPLEX_CONSTRAIN"}
    assert unneeded.isdisjoint(read)
    assert unneeded <= read_for(None)


def test_a_program_whose_needs_were_missed_gets_the_whole_header(monkeypatch):
    further = Headers.further
    monkeypatch.setattr(Headers, "further", lambda self, code: further(self, code and ""))
    library = Library(built("parameters { real x; } model { target += gumbel_lpdf(x | 0, 2); }", silent), {})
    assert library.evaluate(np.ones((1, 1))) == pytest.approx(stats.gumbel_r.logpdf(1, 0, 2))
