"""Training of the built-in model, superpoint-slim. `run.train` ties the modules together."""
