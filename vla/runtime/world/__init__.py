"""The world model at run time: what it is given, how futures are searched, and when to warn."""
