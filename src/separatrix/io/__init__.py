"""Tables and LIBSVM text in; model files, predictions and exports out."""
