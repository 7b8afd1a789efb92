"""One task per stage, and the fan-out of their work over Ray."""
