# The default Bayesian t test of two groups.
model:
  about:
    tests: >-
      The default Bayesian t test of two groups
    data: >-
      x1 and x2, the values of two independent groups.
    priors: >-
      A Cauchy effect size, with Jeffreys' priors on what both hypotheses share.
    source: >-
      Rouder, Speckman, Sun, Morey and Iverson (2009), Bayesian t tests for accepting and rejecting the null
      hypothesis. The same as ttestBF in R's BayesFactor.
  constants:  # change one for a run with --set r=1
    r: 0.7071067811865476  # the scale of the prior on the effect size
  prepared:  # functions of the data; single numbers appear in the result
    n1: len(x1)
    n2: len(x2)
    pooled_sd: sqrt((n1 * std(x1)**2 + n2 * std(x2)**2) / (n1 + n2 - 2))
    cohens_d: (mean(x1) - mean(x2)) / pooled_sd
    t: cohens_d * sqrt(n1 * n2 / (n1 + n2))
  priors:
    delta: Cauchy(0, r)
    sigma: Jeffreys()
    mu: Flat()
  deterministics:
    mean_difference: delta * sigma
  likelihoods:
    x1: Normal(mu + mean_difference / 2, sigma)
    x2: Normal(mu - mean_difference / 2, sigma)
  hypotheses:  # the first is the reference of every Bayes factor
    H0: delta == 0
    H1: unconstrained
    H+: delta > 0
    H-: delta < 0

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  x1: [5.9, 6.8, 5.1, 7.4, 6.2, 6.6, 5.7, 7.0]
  x2: [5.2, 4.6, 5.9, 5.5, 4.1, 6.1, 5.0]
