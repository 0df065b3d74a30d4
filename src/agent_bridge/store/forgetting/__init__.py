"""Forgetting: choosing the rows, emptying them, and clearing the file of what they leave behind."""
