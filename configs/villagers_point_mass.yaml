# A prior that is certain of a rate of one half learns nothing from 7 infected villagers of 10.
# After Fuyuhiko Tanaka, Statistical Modelling, lecture 4 (2018).
model:
  extends: binomial_grid
  hypotheses:
    certain:
      priors:
        theta: Discrete(grid, [0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0])
    grid: unconstrained
data:
  successes: 7
  trials: 10
