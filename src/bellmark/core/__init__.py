"""What every family shares: the model, objectives, policies, results and errors."""
