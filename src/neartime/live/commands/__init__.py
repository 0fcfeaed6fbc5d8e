"""Jobs of commands: from a jobs-file table to tasks on nodes, and their outputs back."""
