import os

# What the commands print is wrapped to the terminal, which must not decide a test.
os.environ["COLUMNS"] = "100"
