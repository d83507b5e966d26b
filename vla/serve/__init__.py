"""OpenVLA's and openpi's protocols, as a server and as clients."""
