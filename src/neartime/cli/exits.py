"""Exit codes, the same for every command."""

TASK_FAILED = 1
BAD_INPUT = 2
TARGET_MISSED = 3
INTERRUPTED = 130
PIPE_CLOSED = 141  # as if killed by SIGPIPE, like any other filter
