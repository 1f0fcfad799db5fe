"""Estimators of evidence. They see arrays and callables only: points come one a row, and logs are natural."""
