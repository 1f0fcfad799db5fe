# The fitness study with a likelihood that tolerates outliers.
model: two_sample_robust
table: data/fitness.csv
data:
  x1:
    column: score
    where: {group: club}
  x2:
    column: score
    where: {group: none}
