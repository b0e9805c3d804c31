"""The door: arguments, features, labels and weights are checked here."""
