# Whether a proportion differs from theta0.
model:
  about:
    tests: >-
      Whether a proportion differs from theta0
    data: >-
      successes and trials. For a column of zeros and ones, set trials to 1.
    priors: >-
      A Beta(a, b) proportion, uniform by default.
    source: >-
      Jeffreys (1961), Theory of Probability.
  constants:  # change one for a run with --set theta0=0.25
    theta0: 0.5
    a: 1
    b: 1
  prepared:  # functions of the data; single numbers appear in the result
    proportion: sum(successes) / sum(trials + 0 * successes)
    z: (proportion - theta0) / sqrt(proportion * (1 - proportion) / sum(trials + 0 * successes))  # Wald's
  priors:
    theta: Beta(a, b)
  likelihoods:
    successes: Binomial(trials, theta)
  hypotheses:  # the first is the reference of every Bayes factor
    H0: theta == theta0
    H1: unconstrained
    H+: theta > theta0
    H-: theta < theta0

# Made-up data. Put your own numbers here.
data:
  successes: 31
  trials: 45
