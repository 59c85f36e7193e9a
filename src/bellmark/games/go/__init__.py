"""Go, with area scoring and positional superko. Suicide is not allowed."""
