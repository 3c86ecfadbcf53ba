"""From columns to times, and from times to the spans of their bars."""
