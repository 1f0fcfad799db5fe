# 5 of 10 villagers are infected. The rate lies on a grid, with 0.8 of the prior above one half.
# After Fuyuhiko Tanaka, Statistical Modelling, lecture 4 (2018).
model: binomial_grid
data:
  successes: 5
  trials: 10
