"""Fixed logs of transitions: reading them, and estimating a policy's return from one."""
