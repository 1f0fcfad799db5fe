model:
  priors:
    rate: LogNormal(0, 1)
    start: Uniform(0, 2)
  likelihoods:
    y: Censored(Exponential(rate + where(dose > start, sqrt(dose - start), 0)), right=lost)
data:
  y: [0.4, 1.9, 0.7]
  dose: [0, 1, 3]
  lost: [0, 1, 0]
