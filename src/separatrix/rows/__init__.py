"""The data as blocks of rows, and passes over them that return summable parts."""
