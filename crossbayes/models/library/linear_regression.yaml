# Whether predictors explain a continuous outcome.
model:
  about:
    tests: >-
      Whether predictors explain a continuous outcome
    data: >-
      y, and X, a matrix with a column for each predictor, such as {columns: [age, dose]}.
    priors: >-
      Independent normal coefficients of the standardised predictors, in units of the residual sd, with
      Jeffreys' priors on the intercept and that sd.
    source: >-
      The form, but not the scale, of the conjugate regression of Raftery, Madigan and Hoeting (1997), Bayesian
      model averaging for linear regression models. They use 2.85 where r is 0.5 here, and proper priors on the
      shared parameters. JASP's default prior differs, and gives another Bayes factor.
  constants:  # change one for a run with --set r=1
    r: 0.5  # the scale of the prior on the effect size
  prepared:  # functions of the data; single numbers appear in the result
    z: standardize(y)
    Z: standardize(X)
    k: len(X[0])
    r_squared: sum(square(fitted(z, X))) / sum(square(z))
    F: r_squared / (1 - r_squared) * (len(y) - k - 1) / k
  priors:
    beta[k]: Normal(0, r)
    sigma: Jeffreys()
    alpha: Flat()
  deterministics:
    change_per_sd: sd(y) * sigma * beta  # of y, for one sd of each predictor
  likelihoods:
    z: Normal(alpha + sigma * (Z @ beta), sigma)
  hypotheses:  # the first is the reference of every Bayes factor
    H0: beta == 0
    H1: unconstrained
    # Hwithout_first: beta[0] == 0

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  y: [118, 121, 133, 130, 129, 120, 141, 135, 119, 134]
  X: [[23, 1.2], [31, 0.7], [45, 1.9], [52, 1.1], [38, 2.4], [29, 1.6], [61, 0.9], [47, 2.1], [35, 0.5], [56, 1.4]]
