# Whether groups vary at all, taken as a sample of many.
model:
  about:
    tests: >-
      Whether groups vary at all, taken as a sample of many
    data: >-
      y, and group, a column of labels.
    priors: >-
      A half-normal sd of the intercepts, in units of the residual sd, with Jeffreys' priors on the grand mean
      and that sd.
    source: >-
      Gelman (2006), Prior distributions for variance parameters in hierarchical models.
  constants:
    r: 1  # the scale of the prior on tau
  prepared:  # functions of the data; single numbers appear in the result
    z: standardize(y)
    eta_squared: sum(square(group_means(z, group))) / sum(square(z))
  priors:
    tau: HalfNormal(r)
    raw[group]: Normal(0, 1)  # non-centred, so that tau can be 0
    sigma: Jeffreys()
    mu: Flat()
  deterministics:
    intraclass_correlation: tau**2 / (1 + tau**2)
    means: mean(y) + sd(y) * (mu + sigma * tau * raw)  # on the original scale
  likelihoods:
    z: Normal(mu + sigma * tau * raw[group], sigma)
  hypotheses:  # the first is the reference of every Bayes factor
    H0: tau == 0
    H1: unconstrained

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  y: [61, 58, 66, 52, 55, 49, 63, 70, 64, 57, 54, 60, 48, 56, 53, 62, 59, 67]
  group: [a, a, a, b, b, b, c, c, c, d, d, d, e, e, e, f, f, f]
