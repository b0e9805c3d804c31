"""Tables: their cells as values, their columns as features, and training on them."""
