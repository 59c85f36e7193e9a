"""Reading partially observable models in Cassandra's format."""
