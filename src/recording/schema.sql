-- Version 2 of the recording format. docs/recording-format.md explains each column.
-- A table of version 1 keeps its columns, in their order; new ones follow them.
CREATE TABLE kinds (name TEXT PRIMARY KEY, view TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE metrics (
    kind TEXT NOT NULL, position INTEGER NOT NULL, name TEXT NOT NULL, unit TEXT NOT NULL,
    title TEXT NOT NULL, heading TEXT NOT NULL, field TEXT NOT NULL, state TEXT,
    main INTEGER NOT NULL, PRIMARY KEY (kind, position)) WITHOUT ROWID;
CREATE TABLE processes (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, engine TEXT NOT NULL,
    host TEXT NOT NULL, pid INTEGER NOT NULL, rank INTEGER, command TEXT NOT NULL,
    start_ns INTEGER NOT NULL, duration_ns INTEGER NOT NULL, pause_ns INTEGER NOT NULL,
    interval INTEGER NOT NULL, has_timeline INTEGER NOT NULL,
    dropped INTEGER NOT NULL, complete INTEGER NOT NULL,
    parent_pid INTEGER, program TEXT, force TEXT, ended_by TEXT, end_ns INTEGER,
    has_sample_times INTEGER NOT NULL DEFAULT 0);
CREATE TABLE notes (process INTEGER NOT NULL, text TEXT NOT NULL);
CREATE TABLE threads (
    process INTEGER NOT NULL, tid INTEGER NOT NULL, name TEXT NOT NULL,
    PRIMARY KEY (process, tid)) WITHOUT ROWID;
CREATE TABLE functions (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, symbol TEXT NOT NULL, library TEXT NOT NULL,
    language TEXT NOT NULL, source TEXT, object INTEGER);
CREATE TABLE objects (id INTEGER PRIMARY KEY, path TEXT NOT NULL, build_id TEXT);
CREATE TABLE readings (
    process INTEGER NOT NULL, name TEXT NOT NULL, unit TEXT NOT NULL,
    time_ns INTEGER NOT NULL, value INTEGER NOT NULL);

CREATE TABLE calls (
    id INTEGER PRIMARY KEY, process INTEGER NOT NULL, tid INTEGER NOT NULL,
    function INTEGER NOT NULL, calls INTEGER NOT NULL, timed INTEGER NOT NULL,
    total_ns INTEGER NOT NULL, self_ns INTEGER NOT NULL, max_ns INTEGER NOT NULL,
    timed_ns INTEGER NOT NULL);
CREATE INDEX calls_by_function ON calls (function, process, tid);
CREATE TABLE latencies (
    calls INTEGER NOT NULL, low_ns INTEGER NOT NULL, high_ns INTEGER NOT NULL,
    count INTEGER NOT NULL, PRIMARY KEY (calls, low_ns)) WITHOUT ROWID;
CREATE TABLE in_flight (
    process INTEGER NOT NULL, tid INTEGER NOT NULL, depth INTEGER NOT NULL,
    function INTEGER NOT NULL, start_ns INTEGER NOT NULL);
CREATE INDEX in_flight_by_process ON in_flight (process);
CREATE TABLE events (
    process INTEGER NOT NULL, tid INTEGER NOT NULL, function INTEGER NOT NULL,
    start_ns INTEGER NOT NULL, duration_ns INTEGER NOT NULL);
CREATE TABLE call_sites (
    id INTEGER PRIMARY KEY, process INTEGER NOT NULL, tid INTEGER NOT NULL,
    function INTEGER NOT NULL, frame INTEGER NOT NULL, calls INTEGER NOT NULL,
    timed INTEGER NOT NULL, total_ns INTEGER NOT NULL, max_ns INTEGER NOT NULL);
CREATE TABLE slow_calls (
    process INTEGER NOT NULL, tid INTEGER NOT NULL, function INTEGER NOT NULL,
    frame INTEGER NOT NULL, start_ns INTEGER NOT NULL, duration_ns INTEGER NOT NULL,
    returned INTEGER NOT NULL);

CREATE TABLE frames (
    id INTEGER PRIMARY KEY, parent INTEGER, function INTEGER NOT NULL,
    file TEXT, line INTEGER, inlined INTEGER NOT NULL, object INTEGER, offset INTEGER);
CREATE TABLE waits (
    id INTEGER PRIMARY KEY, call TEXT, kind TEXT, object TEXT, address INTEGER,
    holder_pid INTEGER, holder_tid INTEGER, timed INTEGER NOT NULL, kernel_stack TEXT, remark TEXT);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY, process INTEGER NOT NULL, tid INTEGER NOT NULL, frame INTEGER NOT NULL,
    count INTEGER NOT NULL, weight INTEGER NOT NULL,
    live_count INTEGER NOT NULL, live_weight INTEGER NOT NULL,
    state TEXT, wait INTEGER, holds_gil INTEGER NOT NULL DEFAULT 0,
    unmoved INTEGER NOT NULL DEFAULT 0);
CREATE TABLE sample_times (
    id INTEGER PRIMARY KEY, sample INTEGER NOT NULL, time_ns INTEGER NOT NULL,
    span_ns INTEGER NOT NULL, count NUMERIC NOT NULL, weight NUMERIC,
    live_count NUMERIC NOT NULL, live_weight NUMERIC NOT NULL);
CREATE TABLE heap_sizes (
    process INTEGER NOT NULL, time_ns INTEGER NOT NULL, live_bytes INTEGER NOT NULL);
