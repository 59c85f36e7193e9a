"""Named features of contexts and arms, and the regression that all arms share."""
