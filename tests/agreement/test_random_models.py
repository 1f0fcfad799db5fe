"""A few random models; benchmarks/random_models.py is the long mode."""

from hypothesis import Phase, assume, given, settings

import crossbayes
from crossbayes.testing import assert_agreement
from tests.random_studies import studies


def agrees(study, backends):
    try:
        assert_agreement(study, level="density", backends=backends)
    except crossbayes.StudyError as refusal:
        assume("no prior mass" not in refusal.cause)
        raise


@settings(max_examples=3, phases=[Phase.generate])
@given(studies())
def test_the_three_backends_agree_with_the_reference(study):
    agrees(study, "pymc,numpyro,stan,reference")


@settings(max_examples=40, phases=[Phase.generate])
@given(studies())
def test_the_passes_keep_the_density_as_written(study):
    agrees(study, "reference")
