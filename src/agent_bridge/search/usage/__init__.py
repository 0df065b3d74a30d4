"""Counts tokens and cost from transcripts. It runs in the indexer process, and stores no text."""
