"""States with real parts, which a model holds only at the nodes of a grid."""
