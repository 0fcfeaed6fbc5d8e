"""Starting, pausing and ending the processes of tasks, so that none outlives its node."""
