"""Alpha-beta search: deepen by any means, and prove separately."""
