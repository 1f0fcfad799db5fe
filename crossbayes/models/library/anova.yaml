# Whether any number of groups differ in their means.
model:
  about:
    tests: >-
      Whether any number of groups differ in their means. An order can be added as a hypothesis, by label
    data: >-
      y, and group, a column of labels.
    priors: >-
      Normal group effects of sd r, in units of the residual sd, with Jeffreys' priors on the grand mean and
      that sd.
    source: >-
      The fixed-g form of Rouder, Morey, Speckman and Province (2012), Default Bayes factors for ANOVA designs;
      orders as in Klugkist, Laudy and Hoijtink (2005). JASP's default puts a prior on g, and gives another
      Bayes factor.
  constants:  # change one for a run with --set r=1
    r: 0.5  # the scale of the prior on the effect size
  prepared:  # functions of the data; single numbers appear in the result
    z: standardize(y)
    eta_squared: sum(square(group_means(z, group))) / sum(square(z))
  priors:
    effect[group]: Normal(0, r)
    sigma: Jeffreys()
    mu: Flat()
  deterministics:
    means: mean(y) + sd(y) * (mu + sigma * effect)  # on the original scale
  likelihoods:
    z: Normal(mu + sigma * effect[group], sigma)
  hypotheses:  # the first is the reference of every Bayes factor
    H0: effect == 0
    H1: unconstrained
    # Hrising: effect["low"] < effect["mid"] < effect["high"]

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  y: [4.3, 5.1, 5.5, 4.6, 5.0, 5.2, 6.0, 6.1, 5.0, 5.7, 6.2, 6.6, 5.6, 7.0, 6.3]
  group: [low, low, low, low, low, mid, mid, mid, mid, mid, high, high, high, high, high]
