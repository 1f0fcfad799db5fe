# Whether predictors explain a binary outcome.
model:
  about:
    tests: >-
      Whether predictors explain a binary outcome
    data: >-
      y, zeros and ones, and X, a matrix with a column for each predictor, such as {columns: [age, dose]}.
    priors: >-
      Independent normal log odds ratios for one sd of each predictor, and a wide normal intercept.
    source: >-
      Normal priors on standardised predictors, as in Gelman, Hill and Vehtari (2020), Regression and Other
      Stories, but narrower. Their default sd is 2.5, where r is 1 here.
  constants:
    r: 1  # the sd of the prior on each coefficient
  prepared:  # functions of the data; single numbers appear in the result
    Z: standardize(X)
    score_chi_square: len(y) * (std(fitted(y, X)) / std(y))**2
  priors:
    beta[len(X[0])]: Normal(0, r)
    alpha: Normal(0, 2.5)
  deterministics:
    odds_ratio_per_sd: exp(beta)
  likelihoods:
    y: Bernoulli(expit(alpha + Z @ beta))
  hypotheses:  # the first is the reference of every Bayes factor
    H0: beta == 0
    H1: unconstrained
    # Hwithout_first: beta[0] == 0

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  y: [0, 0, 1, 0, 1, 0, 1, 1, 0, 1]
  X: [[23, 1.2], [31, 0.7], [45, 1.9], [52, 1.1], [38, 2.4], [29, 1.6], [61, 0.9], [47, 2.1], [35, 0.5], [56, 1.4]]
