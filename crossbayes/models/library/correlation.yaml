# Whether two variables are correlated.
model:
  about:
    tests: >-
      Whether two variables are correlated
    data: >-
      x and y, one pair of values for each unit.
    priors: >-
      A Beta(1 / kappa, 1 / kappa) stretched over the correlation's range, with Jeffreys' priors on the means
      and sds.
    source: >-
      Ly, Verhagen and Wagenmakers (2016), Harold Jeffreys's default Bayes factor hypothesis tests. The same
      as correlationBF in R's BayesFactor.
  constants:
    kappa: 1 / 3  # 1 gives a uniform prior
  prepared:  # functions of the data; single numbers appear in the result
    n: len(x)
    r: sum(standardize(x) * standardize(y)) / (n - 1)
    t: r * sqrt((n - 2) / (1 - r**2))
    squares_x: n - 1  # the sufficient statistics of the standardised data
    slope: r
    squares_left: (n - 1) * (1 - r**2)
  priors:
    share: Beta(1 / kappa, 1 / kappa)
    sigma_x: Jeffreys()
    sigma_y: Jeffreys()
  deterministics:
    rho: 2 * share - 1
    sigma_left: 2 * sigma_y * sqrt(share * (1 - share))  # the sd of y given x
  likelihoods:  # the bivariate normal, with its two flat means integrated out
    squares_x: Gamma((n - 1) / 2, 1 / (2 * sigma_x**2))
    slope: Normal(rho * sigma_y / sigma_x, sigma_left / sqrt(n - 1))
    squares_left: Gamma((n - 2) / 2, 1 / (2 * sigma_left**2))
  hypotheses:  # the first is the reference of every Bayes factor
    H0: share == 0.5  # rho is 0
    H1: unconstrained
    H+: rho > 0
    H-: rho < 0

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  x: [3.1, 4.5, 2.2, 5.8, 4.9, 3.7, 6.1, 2.9, 5.2, 4.0]
  y: [21, 27, 22, 30, 24, 26, 33, 19, 26, 28]
