"""What params.yaml may say, and how flags override it."""
