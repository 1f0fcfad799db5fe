# Labels, non-centring, a logit, and a pin that leaves a scale without a use.
model:
  priors:
    mu: Normal(0, 1.5)
    tau: Truncated(StudentT(4, 0, 1), lower=0)
    effect[site]: Normal(0, tau)
  likelihoods:
    cured: Binomial(treated, expit(mu + effect[site]))
  hypotheses:
    H0: effect == 0
    H1: unconstrained
data:
  site: [north, south, west, north]
  cured: [3, 9, 4, 5]
  treated: [10, 12, 9, 11]
