-- Version 1 of the recording format. docs/recording-format.md explains each column.
CREATE TABLE processes (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, engine TEXT NOT NULL,
    host TEXT NOT NULL, pid INTEGER NOT NULL, rank INTEGER, command TEXT NOT NULL,
    start_ns INTEGER NOT NULL, duration_ns INTEGER NOT NULL, pause_ns INTEGER NOT NULL,
    interval INTEGER NOT NULL, has_timeline INTEGER NOT NULL,
    dropped INTEGER NOT NULL, complete INTEGER NOT NULL);
CREATE TABLE notes (process INTEGER NOT NULL, text TEXT NOT NULL);
CREATE TABLE threads (
    process INTEGER NOT NULL, tid INTEGER NOT NULL, name TEXT NOT NULL,
    PRIMARY KEY (process, tid)) WITHOUT ROWID;
CREATE TABLE functions (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, symbol TEXT NOT NULL, library TEXT NOT NULL,
    UNIQUE (symbol, library));

CREATE TABLE calls (
    id INTEGER PRIMARY KEY, process INTEGER NOT NULL, tid INTEGER NOT NULL,
    function INTEGER NOT NULL, calls INTEGER NOT NULL, timed INTEGER NOT NULL,
    total_ns INTEGER NOT NULL, self_ns INTEGER NOT NULL, max_ns INTEGER NOT NULL);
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

CREATE TABLE frames (
    id INTEGER PRIMARY KEY, parent INTEGER, function INTEGER NOT NULL,
    file TEXT, line INTEGER, inlined INTEGER NOT NULL);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY, process INTEGER NOT NULL, tid INTEGER NOT NULL, frame INTEGER NOT NULL,
    count INTEGER NOT NULL, weight INTEGER NOT NULL,
    live_count INTEGER NOT NULL, live_weight INTEGER NOT NULL);
CREATE TABLE heap_sizes (
    process INTEGER NOT NULL, time_ns INTEGER NOT NULL, live_bytes INTEGER NOT NULL);
