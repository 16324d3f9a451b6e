"""Running a stored run's calls again."""
