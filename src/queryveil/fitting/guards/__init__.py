"""Fitting each guard."""
