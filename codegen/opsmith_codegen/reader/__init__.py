"""Turns the text of a spec into the frozen model."""
