"""Landing merges finished work, checks the result and only then moves the target. Conflicts are foreseen here too."""
