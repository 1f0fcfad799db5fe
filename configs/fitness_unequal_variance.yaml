# The fitness study with an sd for each group.
model: two_sample_unequal_variance
table: data/fitness.csv
data:
  x1:
    column: score
    where: {group: club}
  x2:
    column: score
    where: {group: none}
