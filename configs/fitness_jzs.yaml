# The fitness study as the default Bayesian t test.
model: jzs_two_sample
table: data/fitness.csv
data:
  x1:
    column: score
    where: {group: club}
  x2:
    column: score
    where: {group: none}
