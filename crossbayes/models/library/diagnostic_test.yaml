# Whether a condition is present, given the result of a test.
model:
  about:
    tests: >-
      Whether a condition is present, given the result of a test
    data: >-
      positive: 1 or 0, or a list of the results of independent tests.
    priors: >-
      The condition has the probability prevalence.
    source: >-
      Bayes' rule. The example is from Fuyuhiko Tanaka, Statistical Modelling, lecture 4 (2018).
  constants:  # change one for a run with --set prevalence=0.02
    prevalence: 0.005
    sensitivity: 0.95
    specificity: 0.95
  prepared:  # functions of the data; single numbers appear in the result
    positive_likelihood_ratio: sensitivity / (1 - specificity)
    negative_likelihood_ratio: (1 - sensitivity) / specificity
  priors:
    condition: Bernoulli(prevalence)
  likelihoods:
    positive: Bernoulli(sensitivity * condition + (1 - specificity) * (1 - condition))
  hypotheses:  # they divide the prior, so their prior probabilities follow the prevalence
    absent: condition == 0
    present: condition == 1

# One positive result. Put your own numbers here.
data:
  positive: 1
