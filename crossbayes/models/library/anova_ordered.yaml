# Whether the means of three groups rise in order.
model:
  about:
    tests: >-
      Whether the means of three groups rise in order
    data: >-
      x1, x2 and x3, the values of the groups in the expected order.
    priors: >-
      As anova. An order's prior is the unconstrained one, restricted to that order.
    source: >-
      Klugkist, Laudy and Hoijtink (2005), Inequality constrained analysis of variance: a Bayesian approach.
  constants:  # change one for a run with --set r=1
    r: 0.5  # the scale of the prior on the effect size
  prepared:  # functions of the data; single numbers appear in the result
    y: concat(x1, x2, x3)
    z1: (x1 - mean(y)) / sd(y)
    z2: (x2 - mean(y)) / sd(y)
    z3: (x3 - mean(y)) / sd(y)
    eta_squared: (len(z1) * mean(z1)**2 + len(z2) * mean(z2)**2 + len(z3) * mean(z3)**2) / (len(y) - 1)
    F: eta_squared / (1 - eta_squared) * (len(y) - 3) / 2
  priors:
    effect[3]: Normal(0, r)
    sigma: Jeffreys()
    mu: Flat()
  deterministics:
    means: mean(y) + sd(y) * (mu + sigma * effect)  # on the original scale
  likelihoods:
    z1: Normal(mu + sigma * effect[0], sigma)
    z2: Normal(mu + sigma * effect[1], sigma)
    z3: Normal(mu + sigma * effect[2], sigma)
  hypotheses:  # the first is the reference of every Bayes factor
    H0: effect == 0
    H1: unconstrained
    Hrising: effect[0] < effect[1] < effect[2]

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  x1: [4.3, 5.1, 5.5, 4.6, 5.0]
  x2: [5.2, 6.0, 6.1, 5.0, 5.7]
  x3: [6.2, 6.6, 5.6, 7.0, 6.3]
