"""Models that explain in free text, after chapter 5 of Camburu's thesis."""
