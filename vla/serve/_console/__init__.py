"""The operator console: one page, and the server behind it."""
