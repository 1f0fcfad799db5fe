# A message has a word that occurs in 81% of spam and 1% of other mail. A tenth of all mail is spam.
# After Fuyuhiko Tanaka, Statistical Modelling, lecture 4 (2018).
model:
  extends: diagnostic_test
  constants:
    prevalence: 0.1
    sensitivity: 0.81
    specificity: 0.99
  hypotheses:
    not_spam: condition == 0
    spam: condition == 1
data:
  positive: 1
