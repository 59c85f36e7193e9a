"""The command: argument parsing and printing, nothing else."""
