"""The opsmith generator: YAML specs in, C++, Python, tests and reference pages out."""
