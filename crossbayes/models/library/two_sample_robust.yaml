# Whether two groups differ in their centres, with a likelihood that tolerates outliers.
model:
  about:
    tests: >-
      Whether two groups differ in their centres, with a likelihood that tolerates outliers
    data: >-
      x1 and x2, the values of two independent groups.
    priors: >-
      As two_sample, with a Student t likelihood of nu degrees of freedom.
    source: >-
      Hiroshi Hayama, @IT Bayesian statistics series, part 6.
  constants:  # change one for a run with --set r=1
    r: 0.707  # the scale of the prior on the effect size
    nu: 4  # smaller tolerates more
  prepared:  # functions of the data; single numbers appear in the result
    center: mean(concat(x1, x2))
    spread: std(concat(x1, x2))
    z1: (x1 - center) / spread
    z2: (x2 - center) / spread
    n1: len(x1)
    n2: len(x2)
    pooled_sd: sqrt((n1 * std(x1)**2 + n2 * std(x2)**2) / (n1 + n2 - 2))
    cohens_d: (mean(x1) - mean(x2)) / pooled_sd
    t: cohens_d * sqrt(n1 * n2 / (n1 + n2))
  priors:
    delta: Cauchy(0, r)
    sigma: HalfNormal(1)
    mu: Normal(0, 1)
  deterministics:
    mu1: mu + delta * sigma / 2
    mu2: mu - delta * sigma / 2
    mean1: center + spread * mu1  # on the original scale
    mean2: center + spread * mu2
  likelihoods:
    z1: StudentT(nu, mu1, sigma)
    z2: StudentT(nu, mu2, sigma)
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
