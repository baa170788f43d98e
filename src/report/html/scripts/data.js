// Reads the data that html.c wrote.
/* exported recording, earlier, comparisons, states, functions */

function readObjects({columns, cells}) {
  const objects = [];
  for (let at = 0; at < cells.length;) {
    const object = {};
    for (const column of columns) object[column] = cells[at++];
    objects.push(object);
  }
  return objects;
}

// For the large tables: an array for each column, and their length.
function readColumns({columns, cells}) {
  const table = {length: cells.length / columns.length};
  columns.forEach((name, position) => {
    const isIndex = ['parent', 'function', 'thread', 'node', 'row', 'slot', 'state'].includes(name);
    const column = table[name] = new (isIndex ? Int32Array : Float64Array)(table.length);
    for (let i = 0; i < table.length; i++) column[i] = cells[i * columns.length + position];
  });
  return table;
}

const data = JSON.parse(document.getElementById('data').textContent);
const states = data.states;

// Of all kinds and recordings. In a difference, a native function is the same in any library.
const functions = [], functionsByKey = new Map();

function shareFunction(found) {
  const library = data.comparisons && found.language !== 'python' ? '' : found.library;
  const key = [found.name, library, found.language].join('\n');
  if (!functionsByKey.has(key)) {
    functionsByKey.set(key, {id: functions.length, name: found.name});
    functions.push(functionsByKey.get(key));
  }
  const shared = functionsByKey.get(key);
  return Object.assign(shared, {
    shortName: found.shortName || shared.shortName || found.name,
    library: found.library,
    language: found.language,
    own: Boolean(found.own || shared.own),
    searchText: `${found.name}\n${found.shortName}\n${found.library}`.toLowerCase(),
  });
}

function readKind(raw, owner) {
  const own = readObjects(raw.functions).map(shareFunction), nodes = readColumns(raw.nodes);
  const link = row => Object.assign(row, {
    thread: owner.threads[row.thread], function: own[row.function]});
  nodes.function = nodes.function.map(index => own[index].id);
  const kind = {...raw, recording: owner, nodes, metrics: readObjects(raw.metrics)};
  kind.processes = owner.processes.filter(process => process.kind === kind.name);
  kind.hasTimes = kind.processes.every(process => process.hasTimes) && !raw.groups;
  if (raw.rows) Object.assign(kind, {rows: readColumns(raw.rows), moments: readColumns(raw.moments)});
  if (raw.groups) {
    kind.groups = readObjects(raw.groups);
    kind.members = readObjects(raw.members).map(link);
  }
  if (raw.trace) {
    kind.trace = {edges: readObjects(raw.trace.edges), moments: readColumns(raw.trace.moments)};
    for (const name of ['calls', 'sites', 'slow', 'inFlight'])
      kind.trace[name] = readObjects(raw.trace[name]).map(link);
  }
  return kind;
}

function readRecording(raw) {
  const processes = readObjects(raw.processes), threads = readObjects(raw.threads);
  const unknown = {label: '?', rank: -1, pid: 0, host: '', kind: '', command: '', threads: []};
  processes.forEach((process, index) => Object.assign(process, {index, threads: []}));
  threads.forEach((thread, index) => {
    thread.index = index;
    thread.process = processes[thread.process] || unknown;
    thread.label = thread.tid ? `${thread.name || 'thread'} (${thread.tid})` : 'other threads';
    thread.process.threads.push(thread);
  });
  const read = {...raw, processes, threads, notes: readObjects(raw.notes)};
  read.findings = raw.findings ? readObjects(raw.findings) : [];
  read.curves = (raw.curves || []).map(curve => ({...curve, points: readObjects(curve.points)}));
  read.hasManyHosts = processes.some(process => process.host !== processes[0].host);
  read.kinds = raw.kinds.map(kind => readKind(kind, read));
  return read;
}

const recordings = data.recordings.map(readRecording);
const recording = recordings[recordings.length - 1];

// These two are null but on the page of a difference.
const earlier = data.comparisons ? recordings[0] : null;
const comparisons = data.comparisons
  ? data.comparisons.map(raw => ({...raw, changes: readObjects(raw.changes)})) : null;

data.recordings = null;
document.getElementById('data').remove();
