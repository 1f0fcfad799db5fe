# Improper priors, an order, and enough rows to collapse.
model:
  prepared:
    x: concat(u, u, u, u, u, -u, -u, -u, -u, -u)
    y: concat(v, v, v, v, v, v, v, v, v, v)
  priors:
    intercept: Flat()
    sigma: Jeffreys()
    beta[2]: Cauchy(0, 0.5)
  likelihoods:
    y: Normal(intercept + beta[0] * x + beta[1] * tanh(x), sigma)
  hypotheses:
    H0: beta[1] == 0
    ordered: beta[0] > beta[1]
data:
  u: [0.1, 0.4, 0.9, 1.3, 1.8, 2.0, 2.6, 3.1, 3.3, 4.0]
  v: [1.2, 0.3, 2.2, 1.9, 0.8, 2.5, 1.1, 3.0, 2.4, 1.6]
