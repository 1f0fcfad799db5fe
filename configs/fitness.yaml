# Are club members fitter? The scores are fictional; data/README.md credits them.
model:
  constants:                # numbers that a run may override: --set r=1
    r: 0.707
  prepared:                 # functions of the data alone; single numbers appear in the result
    center: mean(concat(x1, x2))
    spread: std(concat(x1, x2))
    z1: (x1 - center) / spread
    z2: (x2 - center) / spread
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
    z1: Normal(mu1, sigma)
    z2: Normal(mu2, sigma)
  hypotheses:               # the first is the reference of every Bayes factor
    H0: delta == 0
    H1: unconstrained
    H+: delta > 0
table: data/fitness.csv
data:
  x1:
    column: score
    where: {group: club}
  x2:
    column: score
    where: {group: none}
interval: {prob: 0.94, kind: hdi}
