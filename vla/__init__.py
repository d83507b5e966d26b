"""A robot-arm controller: camera frames and a sentence in, gated motor commands out."""
