# The fitness study with a prior on positive effects only, so that the null lies on its boundary.
model:
  extends: fitness.yaml
  priors:
    delta: HalfCauchy(r)
  hypotheses:
    H0: delta == 0
    H1: unconstrained
table: data/fitness.csv
data:
  x1:
    column: score
    where: {group: club}
  x2:
    column: score
    where: {group: none}
