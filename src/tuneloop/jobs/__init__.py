"""Finds the jobs in an app's calls, what each costs, and how much of it a small model could take."""
