"""The built-in games, and the formats in which people write them."""
