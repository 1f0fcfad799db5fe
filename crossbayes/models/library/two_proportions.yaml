# Whether two proportions differ.
model:
  about:
    tests: >-
      Whether two proportions differ
    data: >-
      k1 successes of n1 trials, and k2 of n2.
    priors: >-
      A uniform prior on each proportion, and on the common one under H0.
    source: >-
      Gunel and Dickey (1974), Bayes factors for independence in contingency tables. The same as
      contingencyTableBF with independent multinomial sampling in R's BayesFactor.
  prepared:  # functions of the data; single numbers appear in the result
    pooled: (k1 + k2) / (n1 + n2)
    z: (k1 / n1 - k2 / n2) / sqrt(pooled * (1 - pooled) * (1 / n1 + 1 / n2))
  priors:
    p1: Beta(1, 1)
    p2: Beta(1, 1)
  deterministics:
    difference: p1 - p2
  likelihoods:
    k1: Binomial(n1, p1)
    k2: Binomial(n2, p2)
  hypotheses:  # the first is the reference of every Bayes factor
    H0:
      deterministics:
        p2: p1
    H1: unconstrained
    H+: p1 > p2
    H-: p1 < p2

# Made-up data. Put your own numbers here.
data:
  k1: 27
  n1: 40
  k2: 18
  n2: 42
