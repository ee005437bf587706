"""A note with its mentions of sex, race, age and the like made neutral, or changed."""
