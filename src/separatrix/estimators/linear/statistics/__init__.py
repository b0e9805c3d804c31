"""From an unpenalised logistic fit to its `summary`."""
