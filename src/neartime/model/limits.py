"""The sizes past which input is refused. `docs/guarantees.md` lists them for users."""

from typing import Final

MAX_NODES: Final = 100_000
MAX_SLOTS_PER_NODE: Final = 4_096
MAX_TASKS_PER_JOB: Final = 10_000_000
MAX_STAGES_PER_JOB: Final = 100_000
