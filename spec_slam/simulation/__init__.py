"""Ray-cast rooms with true poses, for the demo, the tests and training."""
