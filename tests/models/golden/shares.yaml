# A simplex with a pin and with an order, and a finite prior.
model:
  priors:
    p[3]: Dirichlet(concentration)
    concentration: Discrete([1, 4], [3, 1])
  likelihoods:
    counts: Multinomial(sum(counts), p)
  hypotheses:
    half: p[0] == 0.5
    ordered: p[0] > p[1]
data:
  counts: [12, 7, 4]
