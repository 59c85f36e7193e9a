"""Pictures of the solution of a partially observed model."""
