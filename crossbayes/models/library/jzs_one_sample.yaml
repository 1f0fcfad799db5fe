# The default Bayesian t test of a mean against mu0.
model:
  about:
    tests: >-
      The default Bayesian t test of a mean against mu0
    data: >-
      x, the values.
    priors: >-
      A Cauchy effect size, with Jeffreys' priors on what both hypotheses share.
    source: >-
      Rouder, Speckman, Sun, Morey and Iverson (2009), Bayesian t tests for accepting and rejecting the null
      hypothesis. The same as ttestBF in R's BayesFactor.
  constants:  # change one for a run with --set r=1
    r: 0.7071067811865476  # the scale of the prior on the effect size
    mu0: 0  # the mean under H0
  prepared:  # functions of the data; single numbers appear in the result
    difference: x - mu0
    cohens_d: mean(difference) / sd(difference)
    t: cohens_d * sqrt(len(difference))
  priors:
    delta: Cauchy(0, r)
    sigma: Jeffreys()
  deterministics:
    mean_difference: delta * sigma  # on the original scale
  likelihoods:
    difference: Normal(delta * sigma, sigma)
  hypotheses:  # the first is the reference of every Bayes factor
    H0: delta == 0
    H1: unconstrained
    H+: delta > 0
    H-: delta < 0

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  x: [0.9, -0.3, 1.4, 0.6, 0.2, 1.9, -0.1, 0.8]
