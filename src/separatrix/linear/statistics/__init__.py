"""What an unpenalised logistic fit says about its weights, and Firth's correction."""
