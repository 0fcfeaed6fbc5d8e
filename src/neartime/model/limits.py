"""The sizes past which input is refused. `docs/guarantees.md` lists them for users."""

from typing import Final

MAX_NODES: Final = 100_000
MAX_SLOTS_PER_NODE: Final = 4_096
MAX_TASKS_PER_JOB: Final = 10_000_000
MAX_STAGES_PER_JOB: Final = 100_000
MAX_RETRIES: Final = 1_000
MAX_REHEARSAL_NODES: Final = 1_000  # which all run in one process
TOO_MANY_TASKS = f"the job has more than the limit of {MAX_TASKS_PER_JOB:,} tasks"
TOO_MANY_STAGES = f"the job has more than the limit of {MAX_STAGES_PER_JOB:,} stages"

# Files that are read.
MAX_NAME_LENGTH: Final = 255  # of a node or a rack
MAX_NESTING: Final = 32  # tables within tables, and switches under switches
MAX_CONFIG_BYTES: Final = 16 * 2**20  # TOML, and topologies in plain text
MAX_JSON_BYTES: Final = 256 * 2**20  # a workflow, or a list of Kubernetes nodes
MAX_LINE_BYTES: Final = 64 * 2**20  # traces and block listings may have any number of lines
MAX_INPUT_LIST_BYTES: Final = 512 * 2**20  # the names of inputs on standard input
MAX_GZIP_RATIO: Final = 200

# Simulations.
MAX_BLOCKS: Final = 1_000_000  # of one data set
MAX_REPLICAS: Final = 32
MAX_CV: Final = 100  # of lognormal task times
MAX_SIMULATED_TASKS: Final = 200_000_000  # in one run
MAX_RUNS: Final = 10_000  # policies × loads × seeds
MAX_TRACE_SECONDS: Final = 1e12  # any time or duration in a trace

# Planning.
MAX_SAMPLES: Final = 10_000_000
MAX_COPIES: Final = 10_000  # that `plan capacity` suggests

# The message node.
MAX_MESSAGE_CHARACTERS: Final = 16 * 2**20

# The service.
MAX_REQUEST_BYTES: Final = 16 * 2**20
MAX_JOBS_PER_SUBMISSION: Final = 10_000
MAX_TARGETS_PER_JOB: Final = 20
MAX_UNFINISHED_JOBS: Final = 100_000
MAX_JOBS_LISTED: Final = 1_000  # in one reply
