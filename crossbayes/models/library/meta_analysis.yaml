# Whether studies show an effect, and whether they differ, averaged over four models.
model:
  about:
    tests: >-
      Whether studies show an effect, and whether they differ, averaged over four models
    data: >-
      effect and se for each study, and unit, the outcome's sd in their units: 1 for a standardised effect
      such as Cohen's d.
    priors: >-
      A Cauchy mean effect and an inverse-gamma sd between studies, both in standardised units.
    source: >-
      Gronau, Heck, Berkhout, Haaf and Wagenmakers (2021), A primer on Bayesian model-averaged meta-analysis.
  constants:  # change one for a run with --set r=1
    r: 0.7071067811865476  # the scale of the prior on the effect size
    tau_shape: 1
    tau_scale: 0.15
  prepared:  # functions of the data; single numbers appear in the result
    d: effect / unit
    variance: square(se / unit)
    pooled: sum(d / variance) / sum(1 / variance)
    z: pooled * sqrt(sum(1 / variance))
    cochrans_q: sum(square(d - pooled) / variance)
  priors:
    mu: Cauchy(0, r)
    tau: InverseGamma(tau_shape, tau_scale)
  likelihoods:
    d: Normal(mu, sqrt(variance + tau**2))
  hypotheses:  # the first is the reference of every Bayes factor
    fixed_null: mu == 0 and tau == 0
    fixed_effect: tau == 0
    random_null: mu == 0
    random_effect: unconstrained
  families:  # each gets an inclusion Bayes factor
    effect: [fixed_effect, random_effect]
    heterogeneity: [random_null, random_effect]

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  effect: [0.21, 0.48, 0.35, -0.04, 0.57, 0.3]
  se: [0.14, 0.17, 0.11, 0.16, 0.22, 0.13]
  unit: 1
