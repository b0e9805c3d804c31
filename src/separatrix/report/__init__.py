"""One self-contained HTML page about a model and its results on a file."""
