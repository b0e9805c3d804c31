"""One method a file. Solvers return what they reached, and never warn or print."""
