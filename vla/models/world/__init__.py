"""The world model: an RSSM with its heads, a finder of tall things, and a decoder for people."""
