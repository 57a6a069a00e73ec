"""The checks. Each says which cases it wants, and examines one at a time."""
