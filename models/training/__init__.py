"""From labelled texts to a testbed."""
