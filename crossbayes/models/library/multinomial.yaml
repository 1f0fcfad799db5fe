# Whether counts follow expected proportions.
model:
  about:
    tests: >-
      Whether counts follow expected proportions
    data: >-
      counts, one for each category, and expected, in any units.
    priors: >-
      A symmetric Dirichlet prior, uniform by default.
    source: >-
      Good (1967), A Bayesian significance test for multinomial distributions.
  constants:
    concentration: 1
  prepared:  # functions of the data; single numbers appear in the result
    total: sum(counts)
    p0: expected / sum(expected)
    chi_square: sum(square(counts - total * p0) / (total * p0))
  priors:
    p[len(counts)]: Dirichlet(concentration)
  likelihoods:
    counts: Multinomial(total, p)
  hypotheses:  # the first is the reference of every Bayes factor
    H0: p == p0
    H1: unconstrained

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  counts: [86, 37, 25, 12]
  expected: [9, 3, 3, 1]
