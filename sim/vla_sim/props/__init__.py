"""Props: objects of any shape, from users' files or generated. Their sizes are true on every arm's table."""
