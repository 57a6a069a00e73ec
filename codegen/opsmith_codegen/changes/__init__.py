"""Compares two revisions of a library by meaning, and says whom each change breaks."""
