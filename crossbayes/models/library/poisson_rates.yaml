# Whether events occur at different rates in two groups.
model:
  about:
    tests: >-
      Whether events occur at different rates in two groups
    data: >-
      k1 events in the exposure t1, and k2 in t2. Exposure may be in any unit.
    priors: >-
      A normal log ratio of the rates, and Jeffreys' prior on their geometric mean.
    source: >-
      Conditional on the total, this is the binomial test of Przyborowski and Wilenski (1940) with a logit-
      normal prior.
  constants:
    r: 1  # the sd of the prior on the log ratio
  prepared:  # functions of the data; single numbers appear in the result
    observed_ratio: (k1 / t1) / (k2 / t2)
    z: log(observed_ratio) / sqrt(1 / k1 + 1 / k2)
  priors:
    log_ratio: Normal(0, r)
    rate: Jeffreys()
  deterministics:
    ratio: exp(log_ratio)
  likelihoods:
    k1: Poisson(t1 * rate * exp(log_ratio / 2))
    k2: Poisson(t2 * rate * exp(-log_ratio / 2))
  hypotheses:  # the first is the reference of every Bayes factor
    H0: log_ratio == 0
    H1: unconstrained
    H+: log_ratio > 0
    H-: log_ratio < 0

# Made-up data. Put your own numbers here.
data:
  k1: 29
  t1: 1200
  k2: 16
  t2: 1350
