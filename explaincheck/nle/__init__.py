"""Explanations in free text: chapters 5 and 6 of Camburu, "Explaining Deep Neural Networks"."""
