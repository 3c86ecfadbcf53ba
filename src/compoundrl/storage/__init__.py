"""Files that are written whole or not at all, JSON, and the cache."""
