"""The hot loops over all rows, each of which returns sums that blocks can add up."""
