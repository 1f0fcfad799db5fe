# Whether predictors explain counts.
model:
  about:
    tests: >-
      Whether predictors explain counts
    data: >-
      y, the counts; exposure, in any unit, or 1; and X, a matrix with a column for each predictor, such as
      {columns: [age, dose]}.
    priors: >-
      Independent normal log rate ratios for one sd of each predictor, and a flat log base rate.
    source: >-
      Normal priors on standardised predictors, as in Gelman, Hill and Vehtari (2020), Regression and Other
      Stories, but narrower. Their default sd is 2.5, where r is 0.5 here.
  constants:
    r: 0.5  # the sd of the prior on each coefficient
  prepared:  # functions of the data; single numbers appear in the result
    Z: standardize(X)
    expected: exposure * sum(y) / sum(exposure + 0 * y)  # the counts at the overall rate
    dispersion_chi_square: sum(square(y - expected) / expected)
  priors:
    beta[len(X[0])]: Normal(0, r)
    alpha: Flat()
  deterministics:
    rate_ratio_per_sd: exp(beta)
  likelihoods:
    y: Poisson(expected * exp(alpha + Z @ beta))
  hypotheses:  # the first is the reference of every Bayes factor
    H0: beta == 0
    H1: unconstrained
    # Hwithout_first: beta[0] == 0

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  y: [2, 3, 7, 6, 5, 1, 9, 8, 2, 7]
  exposure: [10, 12, 11, 9, 12, 8, 10, 13, 11, 9]
  X: [[23, 1.2], [31, 0.7], [45, 1.9], [52, 1.1], [38, 2.4], [29, 1.6], [61, 0.9], [47, 2.1], [35, 0.5], [56, 1.4]]
