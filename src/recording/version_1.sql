-- Makes a file of version 1 read like one of version 2, without a change to the file. SQLite looks
-- for a name among the temporary objects first.
CREATE TEMP VIEW processes AS
    SELECT id, kind, engine, host, pid, rank, command, start_ns, duration_ns, pause_ns, interval,
        has_timeline, dropped, complete, NULL parent_pid, NULL program,
        iif(engine = 'perf', 'read', 'load') force, NULL ended_by, NULL end_ns, 0 has_sample_times
    FROM main.processes;
CREATE TEMP VIEW functions AS
    SELECT id, name, symbol, library, iif(library = '[jit]', 'jit', 'native') language,
        NULL source, NULL object
    FROM main.functions;
CREATE TEMP VIEW calls AS
    SELECT id, process, tid, function, calls, timed, total_ns, self_ns, max_ns, total_ns timed_ns
    FROM main.calls;
CREATE TEMP VIEW frames AS
    SELECT id, parent, function, file, line, inlined, NULL object, NULL offset FROM main.frames;
CREATE TEMP VIEW samples AS
    SELECT id, process, tid, frame, count, weight, live_count, live_weight, NULL state, NULL wait,
        0 holds_gil, 0 unmoved
    FROM main.samples;
CREATE TEMP TABLE kinds (name, view);
CREATE TEMP TABLE metrics (kind, position, name, unit, title, heading, field, state, main);
CREATE TEMP TABLE objects (id INTEGER PRIMARY KEY, path, build_id);
CREATE TEMP TABLE readings (process, name, unit, time_ns, value);
CREATE TEMP TABLE call_sites (id, process, tid, function, frame, calls, timed, total_ns, max_ns);
CREATE TEMP TABLE slow_calls (process, tid, function, frame, start_ns, duration_ns, returned);
CREATE TEMP TABLE waits (
    id INTEGER PRIMARY KEY, call, kind, object, address, holder_pid, holder_tid, timed,
    kernel_stack, remark);
CREATE TEMP TABLE sample_times (
    id INTEGER PRIMARY KEY, sample, time_ns, span_ns, count, weight, live_count, live_weight);
