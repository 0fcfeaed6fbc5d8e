-- A state as format 1 wrote it. Never change this file: every later release must open it.
PRAGMA page_size = 8192;
PRAGMA application_id = 1315263828;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE drained (node TEXT NOT NULL UNIQUE) STRICT;
INSERT INTO "drained" VALUES('gone');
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
INSERT INTO "jobs" VALUES(1,'echo','owner','first','98edc26477f7a647b812fa8b25590dec','','[{"seconds": 3600.0, "percentile": 99.0}]','{"main": 3}',1.79888665345772933963e+09,1.79888665345772933963e+09,'done',1.79888665361661052701e+09,'{"tasks": {"done": 3}, "verdict": {"promise": "at risk", "treatment": "lane", "why": "Too few tasks of its kind have finished to tell how long they take."}}',15,NULL);
INSERT INTO "jobs" VALUES(2,'halfway','owner',NULL,'','','[]','{"main": 2}',1.79888665365138530729e+09,1.79888665365138530729e+09,'unfinished',NULL,'{}',0,X'7801354FC14EC3300CFD15CBE2C820A3DACA86B8B1231710A7AE9ADCC45D8BB20625E936D4F5DF895B717BEFF9F9F979C0489565DCC280A1616B13C20286B6337C1DE115149470BB41018B0EF678F7B1FBFC7ADFBDED71968365FE81B5522FC0BA71308CF06FC17B4026DDA4C0023916BA7C14A90F854FA84CB0A3931CC6866C7DA15F1C9316D99FC2D4E6DB55076D290843D98CE48F1C8516B2ED39B03F4B804AEC44D783E5334BFF2C7177666F1D1959AE38C405D7B5F35172DCA5632FFA0C92121AF212B47C50D2A176D6CC8EA9B16D436CBB639A0FD886C36496DCE87B9EDC7D2774C06CB356AB3C7F5A51AE964BB349A27CAEA767556EF47346CA64BA326BA3A7611F3C96E37CD36BA950930D3CFE01DD79788B');
CREATE TABLE learned (kind TEXT NOT NULL UNIQUE, lesson TEXT NOT NULL) STRICT;
INSERT INTO "learned" VALUES('command-878acc3ca421','{"kind":"command-878acc3ca421","estimated":false,"recent":[],"seconds":0.03979851900021458,"finished":1,"slowdowns":[1.0,1.1111111111111112,1.4285714285714286,2.0],"finished_at":[0,0,0,0],"fetching":[0.0,0.0,0.0,0.0],"working":[0.0,0.0,0.0,0.0]}');
INSERT INTO "learned" VALUES('command-29443e9d6e18','{"kind":"command-29443e9d6e18","estimated":false,"recent":[0.055735279000145965,0.06537390499943285,0.027166938999471313],"seconds":0.04942537433301671,"finished":3,"slowdowns":[1.0,1.1111111111111112,1.4285714285714286,2.0],"finished_at":[0,0,0,0],"fetching":[0.0,0.0,0.0,0.0],"working":[0.0,0.0,0.0,0.0]}');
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
INSERT INTO "tasks" VALUES(1,0,'main',0,'done','','local',1875036516,'[{"at": 0.088731, "code": "idle", "text": "A slot was free, and no node was nearer to its data than another.", "facts": {"worker": "local", "level": "local", "waited": 0.0004425000006449409, "estimate": 1.0}}]',X'6B6570740A',X'');
INSERT INTO "tasks" VALUES(1,1,'main',1,'done','','local',282065996,'[{"at": 0.088731, "code": "idle", "text": "A slot was free, and no node was nearer to its data than another.", "facts": {"worker": "local", "level": "local", "waited": 0.0004425000006449409, "estimate": 1.0}}]',X'6B6570740A',X'');
INSERT INTO "tasks" VALUES(1,2,'main',2,'done','','local',1685957880,'[{"at": 0.144466, "code": "freed", "text": "A slot came free, and it had the best claim by urgency, share and distance.", "facts": {"worker": "local", "level": "local", "waited": 0.056177779000790906, "estimate": 0.055735279000145965}}]',X'6B6570740A',X'');
INSERT INTO "tasks" VALUES(2,0,'main',0,'done','','local',2698794173,'[{"at": 0.110903, "code": "idle", "text": "A slot was free, and no node was nearer to its data than another.", "facts": {"worker": "local", "level": "local", "waited": 0.01849729999958072, "estimate": 1.0}}]',X'6574630A',X'');
CREATE TABLE tokens (
    name TEXT NOT NULL UNIQUE,
    hash TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    share REAL NOT NULL
) STRICT;
INSERT INTO "tokens" VALUES('ada','4ef7a4bfb2aa25bfd6053d29a2e09ce6087bfd783dbf7eca3fce4640b63ada0d','colleague',2.0);
CREATE INDEX jobs_by_key ON jobs (key) WHERE key IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (ended, printed);
CREATE INDEX jobs_with_targets ON jobs (id) WHERE targets != '[]';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',2);
COMMIT;
