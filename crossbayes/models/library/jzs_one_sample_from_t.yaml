# The default one-sample or paired t test, from a reported t.
model:
  about:
    tests: >-
      The default one-sample or paired t test, from a reported t
    data: >-
      t, and n, the number of values or pairs.
    priors: >-
      A Cauchy effect size, with Jeffreys' priors on what both hypotheses share.
    source: >-
      Rouder, Speckman, Sun, Morey and Iverson (2009), Bayesian t tests for accepting and rejecting the null
      hypothesis. The same as ttest.tstat in R's BayesFactor.
  constants:  # change one for a run with --set r=1
    r: 0.7071067811865476  # the scale of the prior on the effect size
  prepared:  # functions of the data; single numbers appear in the result
    size: n
    df: n - 1
    cohens_d: t / sqrt(size)
    squares: df  # the sum of squares of data whose sd is 1
  priors:
    delta: Cauchy(0, r)
    sigma: Jeffreys()
  likelihoods:  # of the two sufficient statistics
    cohens_d: Normal(delta * sigma, sigma / sqrt(size))
    squares: Gamma(df / 2, 1 / (2 * sigma**2))
  hypotheses:  # the first is the reference of every Bayes factor
    H0: delta == 0
    H1: unconstrained
    H+: delta > 0
    H-: delta < 0

# Made-up data. Put your own numbers here.
data:
  t: 2.4
  n: 25
