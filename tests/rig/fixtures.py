"""Fixtures for the real clients, loaded as a pytest plugin."""
