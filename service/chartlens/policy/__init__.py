"""What to ask, how to word it, and which corrections have been validated."""
