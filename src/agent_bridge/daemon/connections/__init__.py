"""The daemon's end of each kind of connection."""
