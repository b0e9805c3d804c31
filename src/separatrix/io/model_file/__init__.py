"""The model file: its bytes, its values and their checks."""
