"""What was asked: the settings, where they come from, and the files that users write."""
