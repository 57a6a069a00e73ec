"""The formula compiler. Its passes know no C++: they end in a plan of stages."""
