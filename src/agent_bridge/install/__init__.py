"""Connects clients to the bridge by editing their settings, and takes those edits out again."""
