"""The speed benchmark, which ships so that users can run it on their own machines."""
