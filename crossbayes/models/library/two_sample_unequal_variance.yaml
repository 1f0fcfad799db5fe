# Whether two groups differ in their means, each with its own sd.
model:
  about:
    tests: >-
      Whether two groups differ in their means, each with its own sd
    data: >-
      x1 and x2, the values of two independent groups.
    priors: >-
      As two_sample, with a half-normal sd for each group. The effect size is in units of their root mean
      square.
    source: >-
      Hiroshi Hayama, @IT Bayesian statistics series, part 6.
  constants:  # change one for a run with --set r=1
    r: 0.707  # the scale of the prior on the effect size
  prepared:  # functions of the data; single numbers appear in the result
    center: mean(concat(x1, x2))
    spread: std(concat(x1, x2))
    z1: (x1 - center) / spread
    z2: (x2 - center) / spread
    welch_t: (mean(x1) - mean(x2)) / sqrt(sd(x1)**2 / len(x1) + sd(x2)**2 / len(x2))
    cohens_d: (mean(x1) - mean(x2)) / sqrt((sd(x1)**2 + sd(x2)**2) / 2)
  priors:
    delta: Cauchy(0, r)
    sigma1: HalfNormal(1)
    sigma2: HalfNormal(1)
    mu: Normal(0, 1)
  deterministics:
    sigma: sqrt((sigma1**2 + sigma2**2) / 2)
    mu1: mu + delta * sigma / 2
    mu2: mu - delta * sigma / 2
    mean1: center + spread * mu1  # on the original scale
    mean2: center + spread * mu2
  likelihoods:
    z1: Normal(mu1, sigma1)
    z2: Normal(mu2, sigma2)
  hypotheses:  # the first is the reference of every Bayes factor
    H0: delta == 0
    H1: unconstrained
    H+: delta > 0
    H-: delta < 0

# Made-up data.
# To use your own table, add `table: FILE` and replace each list with {column: NAME}, or with
# {column: NAME, where: {group: LABEL}}. An entry that is left out is the table's column of that name.
data:
  x1: [5.9, 6.8, 5.1, 7.4, 6.2, 6.6, 5.7, 7.0]
  x2: [5.2, 4.6, 5.9, 5.5, 4.1, 6.1, 5.0]
