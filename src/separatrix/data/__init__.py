"""The data as blocks of rows, dense or sparse, wherever they lie."""
