CREATE TABLE commits (
    id TEXT PRIMARY KEY,
    time TEXT NOT NULL,
    title TEXT NOT NULL,
    branch TEXT NOT NULL,
    tags TEXT NOT NULL,
    parent TEXT,
    depth INTEGER,
    attempt TEXT NOT NULL DEFAULT '{}',
    is_skipped INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE series (
    id TEXT PRIMARY KEY,
    test TEXT NOT NULL,
    benchmark TEXT NOT NULL,
    conditions TEXT NOT NULL
) STRICT;

CREATE TABLE measurements (
    commit_id TEXT NOT NULL REFERENCES commits ON UPDATE CASCADE,
    series_id TEXT NOT NULL REFERENCES series,
    digest TEXT NOT NULL,
    verdict TEXT NOT NULL,
    figures TEXT NOT NULL,
    facts TEXT NOT NULL,
    PRIMARY KEY (commit_id, series_id, digest)
) STRICT;

CREATE INDEX measurements_by_digest ON measurements (digest);

CREATE TABLE failures (
    commit_id TEXT NOT NULL REFERENCES commits ON UPDATE CASCADE,
    test TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (commit_id, test)
) STRICT;

-- What has been added, so that adding an old failure again does not undo its retry.
CREATE TABLE additions (
    commit_id TEXT NOT NULL REFERENCES commits ON UPDATE CASCADE,
    digest TEXT NOT NULL,
    PRIMARY KEY (commit_id, digest)
) STRICT;

CREATE TABLE acceptances (acceptance TEXT PRIMARY KEY) STRICT;

-- The subject is a series' id, "failure", or an acceptance's hash.
CREATE TABLE published (
    destination TEXT NOT NULL,
    commit_id TEXT NOT NULL REFERENCES commits ON UPDATE CASCADE,
    subject TEXT NOT NULL,
    document_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (destination, commit_id, subject)
) STRICT;
