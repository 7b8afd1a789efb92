"""Reading datasets, and cutting texts into tokens."""
