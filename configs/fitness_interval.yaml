# The fitness study with a null that is an interval of negligible effects.
model:
  extends: fitness.yaml
  hypotheses:
    negligible: -0.1 < delta < 0.1
    substantial: not -0.1 < delta < 0.1
table: data/fitness.csv
data:
  x1:
    column: score
    where: {group: club}
  x2:
    column: score
    where: {group: none}
