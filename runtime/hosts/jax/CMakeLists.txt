# The adapter for jax.
