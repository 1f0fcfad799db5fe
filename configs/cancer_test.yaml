# One positive result from a test that is right 95% of the time, for a cancer that 1 in 200 have.
# After Fuyuhiko Tanaka, Statistical Modelling, lecture 4 (2018).
model:
  extends: diagnostic_test
  constants:
    prevalence: 0.005
    sensitivity: 0.95
    specificity: 0.95
data:
  positive: 1
