"""Linear models: the problem, the plan of methods, each method, and the certificate."""
