-- Format 1. Salvaging relies on these statements fitting the first page, and on their order.
PRAGMA page_size = 8192;
PRAGMA application_id = 1315263828;

-- Times are seconds since 1970.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    owner TEXT NOT NULL,
    key TEXT,
    digest TEXT NOT NULL,
    job_class TEXT NOT NULL,
    targets TEXT NOT NULL, -- JSON
    stages TEXT NOT NULL, -- JSON: the number of tasks in each
    submitted REAL NOT NULL,
    starts REAL NOT NULL,
    state TEXT NOT NULL,
    ended REAL,
    ending TEXT NOT NULL, -- JSON
    printed INTEGER NOT NULL, -- bytes, or -1 once they are pruned
    recipe BLOB -- JSON under zlib, whose checksum guards it; NULL once it can't run again
) STRICT;
CREATE INDEX jobs_by_key ON jobs (key) WHERE key IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (ended, printed);
CREATE INDEX jobs_with_targets ON jobs (id) WHERE targets != '[]';

CREATE TABLE tasks (
    job INTEGER NOT NULL,
    position INTEGER NOT NULL,
    stage TEXT NOT NULL,
    task INTEGER NOT NULL,
    state TEXT NOT NULL,
    cause TEXT NOT NULL,
    node TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    reasons TEXT NOT NULL, -- JSON
    stdout BLOB, -- NULL: in a file
    stderr BLOB,
    UNIQUE (job, position)
) STRICT;

CREATE TABLE tokens (
    name TEXT NOT NULL UNIQUE,
    hash TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    share REAL NOT NULL
) STRICT;

CREATE TABLE learned (kind TEXT NOT NULL UNIQUE, lesson TEXT NOT NULL) STRICT;

CREATE TABLE drained (node TEXT NOT NULL UNIQUE) STRICT;
