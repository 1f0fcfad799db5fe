# Whether paired values differ on average.
model:
  about:
    tests: >-
      Whether paired values differ on average
    data: >-
      before and after, one pair of values for each unit. From a long table, name the `key` that pairs them.
    priors: >-
      A Cauchy effect size, and a half-normal sd in units of the root mean square of the differences.
    source: >-
      The paired form of two_sample.
  constants:  # change one for a run with --set r=1
    r: 0.707  # the scale of the prior on the effect size
  prepared:  # functions of the data; single numbers appear in the result
    difference: after - before
    unit: sqrt(mean(square(difference)))
    z: difference / unit
    cohens_d: mean(difference) / sd(difference)
    t: cohens_d * sqrt(len(difference))
  priors:
    delta: Cauchy(0, r)
    sigma: HalfNormal(1)
  deterministics:
    mean_difference: unit * delta * sigma  # on the original scale
  likelihoods:
    z: Normal(delta * sigma, sigma)
  hypotheses:  # the first is the reference of every Bayes factor
    H0: delta == 0
    H1: unconstrained
    H+: delta > 0
    H-: delta < 0

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  before: [12.1, 14.3, 11.8, 15.2, 13.0, 12.7, 14.9, 13.6]
  after: [13.0, 14.1, 13.2, 16.4, 13.3, 14.2, 15.1, 14.8]
