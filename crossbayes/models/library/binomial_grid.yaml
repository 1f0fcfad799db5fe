# Whether a proportion on a grid lies above theta0.
model:
  about:
    tests: >-
      Whether a proportion on a grid lies above theta0
    data: >-
      successes and trials.
    priors: >-
      A weight for each value of the grid. By default the grid is 0, 0.1, ..., 1, with 0.8 of the prior above
      one half.
    source: >-
      Fuyuhiko Tanaka, Statistical Modelling, lecture 4 (2018).
  constants:  # the weights are divided by their sum
    theta0: 0.5
    grid: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
    weights: [5, 5, 5, 5, 5, 5, 24, 24, 24, 24, 24]
  prepared:  # functions of the data; single numbers appear in the result
    proportion: sum(successes) / sum(trials + 0 * successes)
    z: (proportion - theta0) / sqrt(proportion * (1 - proportion) / sum(trials + 0 * successes))  # Wald's
  priors:
    theta: Discrete(grid, weights)
  likelihoods:
    successes: Binomial(trials, theta)
  hypotheses:  # two regions that divide the prior, so their prior probabilities are their masses
    H0: theta <= theta0
    H1: theta > theta0
    Hu: unconstrained  # for the whole posterior table

# The lecture's 7 infected villagers of 10. Put your own numbers here.
data:
  successes: 7
  trials: 10
