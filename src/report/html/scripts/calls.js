// Sums of traced calls within a selection. They follow calls.c, so both give the same figures.
/* exported callsIn, bucketsOf, sumCalls, percentile, spreadOf */

const BUCKETS_PER_DOUBLING = 8;

const newSum = ({thread, function: shown}) => ({thread, function: shown, calls: 0, timed: 0,
  total: 0, self: 0, timedTotal: 0, longest: 0, parts: []});

function addCalls(to, row) {
  to.calls += row.calls;
  to.timed += row.timed;
  to.total += row.total;
  to.self += row.self;
  to.timedTotal += row.timedTotal;
  to.longest = Math.max(to.longest, row.longest);
  to.parts.push(row);
}

// The timeline's calls share a moment only if they fall into the same one of these buckets.
const timelineEdges = Array.from({length: 64 * BUCKETS_PER_DOUBLING}, (_, i) => ({
  low: Math.floor(2 ** (i / BUCKETS_PER_DOUBLING)),
  high: Math.floor(2 ** ((i + 1) / BUCKETS_PER_DOUBLING))}));

function callsInTime({calls: rows, moments}, selection) {
  const sums = new Map();
  for (let i = 0; i < moments.length; i++) {
    const row = rows[moments.row[i]], slot = moments.slot[i];
    if (slot < selection.firstSlot || slot >= selection.endSlot || !selection.has(row.thread)) continue;
    if (!sums.has(row)) sums.set(row, {...newSum(row), edges: timelineEdges, buckets: []});
    const to = sums.get(row), longest = moments.longest[i];
    to.timed = to.calls += moments.calls[i];
    to.total += moments.total[i];
    to.self += moments.self[i];
    to.timedTotal += moments.timedTotal[i];
    to.longest = Math.max(to.longest, longest);
    to.buckets.push(Math.floor(Math.log2(longest || 1) * BUCKETS_PER_DOUBLING), moments.calls[i]);
  }
  return [...sums.values()];
}

// One row for each function on each thread.
function callsIn(kind, selection) {
  return memo(kind.trace, selection.key, () => selection.hasTimes
    ? callsInTime(kind.trace, selection) : kind.trace.calls.filter(row => selection.has(row.thread)));
}

function sumCalls(rows, keyOf) {
  const sums = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    addCalls(sums.get(key) || sums.set(key, newSum(row)).get(key), row);
  }
  return [...sums.values()];
}

// Ascending, each with its `low` and `high` edges and its `count`.
function bucketsOf(kind, row) {
  if (!row.histogram) {
    const edges = row.parts[0].edges || kind.trace.edges, counts = new Map();
    for (const {buckets} of row.parts)
      for (let i = 0; i < buckets.length; i += 2)
        counts.set(buckets[i], (counts.get(buckets[i]) || 0) + buckets[i + 1]);
    row.histogram = [...counts].filter(([, count]) => count > 0)
      .map(([edge, count]) => ({low: edges[edge].low, high: edges[edge].high, count}))
      .sort((a, b) => a.low - b.low);
  }
  return row.histogram;
}

function percentile(kind, row, fraction) {
  const buckets = bucketsOf(kind, row);
  let wanted = sum(buckets, bucket => bucket.count) * fraction;
  for (const {low, high, count} of row.timed > 1 ? buckets : []) {
    if (wanted <= count) return Math.min(Math.floor(low + (high - low) * wanted / count), row.longest);
    wanted -= count;
  }
  return row.longest;
}

// How one function's total differs between the processes. There must be at least two.
function spreadOf(row, processes) {
  const byIndex = new Float64Array(recording.processes.length);
  for (const part of row.parts) byIndex[part.thread.process.index] += part.total;
  const totals = new Float64Array(processes.map(process => byIndex[process.index]));
  const sorted = totals.slice().sort(), count = sorted.length;
  const [least, most] = [sorted[0], sorted[count - 1]];
  return {function: row.function, least, most,
    median: (sorted[(count - 1) >> 1] + sorted[count >> 1]) / 2,
    leastIn: processes[totals.indexOf(least)], mostIn: processes[totals.indexOf(most)]};
}
