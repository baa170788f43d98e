// The tabs of traced calls.
/* exported callsView, spreadView, sitesView, slowView */

const NO_CALLS = 'No traced function was called. A call that began before the attach is not seen.';

const functionColumn = {title: 'function', isText: true, value: row => row.function.shortName,
  show: (_, row) => nameOf(row.function, {tab: 'calls', function: row.function.id})};
const searchCalls = row => row.function.searchText;

// A call that never returned has no time.
const timeColumn = (title, value) =>
  ({title, value: row => row.timed ? value(row) : -1, show: ns => ns < 0 ? '–' : showTime(ns)});

function callColumns(kind, rows) {
  const scale = latencyScale(kind, rows);
  return [
    {title: 'calls', value: row => row.calls, show: showCount},
    timeColumn('total', row => row.total), timeColumn('self', row => row.self),
    timeColumn('mean', row => Math.floor(row.timedTotal / row.timed)),
    timeColumn('p50', row => percentile(kind, row, 0.5)),
    timeColumn('p99', row => percentile(kind, row, 0.99)),
    timeColumn('longest', row => row.longest),
    {title: 'latency', isText: true, size: 'plot', axis: latencyAxis(scale, 3),
      value: row => row.timedTotal / (row.timed || 1),
      show: (_, row) => histogram(bucketsOf(kind, row), scale, 20)}];
}

function callPanel(kind, row) {
  const scale = latencyScale(kind, [row]), shown = row.function;
  const threads = sumCalls(row.parts, part => part.thread);
  return make('section', {id: 'function', class: 'card'},
    link({function: ''}, {class: 'close', 'aria-label': 'Close'}, '×'),
    make('h3', {}, shown.shortName, ' ', faint(shown.library)),
    shown.name !== shown.shortName && make('p', {class: 'full-name'}, shown.name),
    histogram(bucketsOf(kind, row), scale, 90), latencyAxis(scale, 6),
    table('callers', [...threadColumns(), ...callColumns(kind, threads)], threads,
      {sortBy: 'total', first: 8}));
}

function comparedCalls(kind) {
  const sides = [baseSelection(), currentSelection()].map(selection => ({
    seconds: selection.processSeconds(kind) || 1,
    sums: groupBy(sumCalls(callsIn(kind, selection), row => row.function), row => row.function)}));
  const rows = [...new Set(sides.flatMap(side => [...side.sums.keys()]))].map(shown => {
    const [before, after] = sides.map(({sums, seconds}) => {
      const [row] = sums.get(shown) || [{total: 0, calls: 0, timed: 0}];
      return {time: row.total / seconds, rate: row.calls / seconds,
        mean: row.timed ? row.timedTotal / row.timed : 0};
    });
    return {function: shown, before: before.time, after: after.time, meanBefore: before.mean,
      meanAfter: after.mean, rateBefore: before.rate, rateAfter: after.rate, real: true};
  });
  return [make('p', {id: 'summary'}, `Before: ${baseSelection()}. After: ${currentSelection()}. `,
    faint('Times are per second of one process. Noise is not set apart.')),
  table('compared', [functionColumn, ...changeTableColumns('nanoseconds', true)], rows,
    {sortBy: 'change', searchText: searchCalls})];
}

const sumsByFunction = parts => memo(parts, 'function', () => sumCalls(parts, row => row.function));

function callsView(kind) {
  const selection = currentSelection(), parts = callsIn(kind, selection);
  if (baseSelection()) return [make('div', {class: 'controls'}, searchBox()), comparedCalls(kind)];
  if (!parts.length) return whyEmpty(kind, selection, 'calls', NO_CALLS);
  const groupings = {
    function: {keyOf: row => row.function, columns: []},
    process: {keyOf: row => row.thread.process.index * functions.length + row.function.id,
      columns: [processColumn(row => row.thread.process)]},
    thread: {keyOf: row => row, columns: threadColumns()}};
  const by = Object.keys(groupings).includes(state.by) ? state.by : 'function';
  const rows = memo(parts, by, () => sumCalls(parts, groupings[by].keyOf));
  const all = sumsByFunction(parts), chosen = all.find(row => row.function === chosenFunction());
  return [
    make('div', {class: 'controls'}, choice('by', 'Group',
      {function: 'By function', process: 'By process', thread: 'By thread'}, by), searchBox()),
    make('p', {id: 'summary'}, `In ${selection}: `, make('b', {},
      `${plural(sum(all, row => row.calls), 'call')}, ${showTime(sum(all, row => row.self))}`)),
    chosen && callPanel(kind, chosen),
    table('calls', [functionColumn, ...groupings[by].columns, ...callColumns(kind, rows)], rows,
      {sortBy: 'total', searchText: searchCalls})];
}

function spreadView(kind) {
  const selection = currentSelection(), parts = callsIn(kind, selection);
  const all = kind.processes.filter(process => selection.processes.has(process));
  const ranks = all.filter(process => process.rank >= 0), processes = ranks.length > 1 ? ranks : all;
  if (processes.length < 2)
    return empty('A spread needs at least two processes. ', link(NO_SELECTION, {}, 'Show everything'));
  if (!parts.length) return whyEmpty(kind, selection, 'calls', NO_CALLS);
  const rows = memo(parts, 'spread', () => sumsByFunction(parts).map(row => spreadOf(row, processes)));
  const time = (title, value = row => row[title]) => ({title, value, show: showTime});
  return [make('div', {class: 'controls'}, searchBox()),
    make('p', {}, faint('Each process’s total in a function. Where ranks wait for each other, the ' +
      'one that spends least is the one that they wait for.')),
    table('spread', [functionColumn, time('least'), processColumn(row => row.leastIn, 'least in'),
      time('median'), time('most'), processColumn(row => row.mostIn, 'most in'),
      time('difference', row => row.most - row.least)], rows,
    {sortBy: 'difference', searchText: searchCalls})];
}

// A line of a header that was inlined says less than the user's line that led to it.
function ownNode(kind, leaf) {
  let node = leaf;
  while (node && !functions[kind.nodes.function[node]].own) node = kind.nodes.parent[node];
  return node || leaf;
}

function placeOf(kind, leaf) {
  const node = ownNode(kind, leaf), shown = functions[kind.nodes.function[node]];
  return node ? `${shown.shortName}  ${showLine(kind, node) || shown.library}` : '';
}

function sitesView(kind) {
  const selection = currentSelection(), sites = kind.trace.sites.filter(row => selection.has(row.thread));
  if (selection.hasTimes)
    return empty('Call sites have no times. ', link({from: '', to: ''}, {}, 'Show the whole time'));
  if (!sites.length) return whyEmpty(kind, selection, 'call sites', NO_CALLS);
  const rows = sumCalls(sites, site => site.node * functions.length + site.function.id)
    .map(row => ({...row, place: placeOf(kind, row.parts[0].node)}));
  const known = groupBy(rows, row => row.function);
  for (const all of sumCalls(callsIn(kind, selection), row => row.function)) {
    const rest = field => Math.max(all[field] - sum(known.get(all.function) || [], row => row[field]), 0);
    if (rest('calls'))
      rows.push({function: all.function, place: 'other places', calls: rest('calls'),
        timed: rest('timed'), total: rest('total'), longest: -1});
  }
  return [make('div', {class: 'controls'}, searchBox()), table('sites', [functionColumn,
    {title: 'called from', isText: true, size: 'wide', value: row => row.place},
    {title: 'calls', value: row => row.calls, show: showCount},
    timeColumn('total', row => row.total), timeColumn('longest', row => row.longest)], rows,
  {sortBy: 'total', searchText: row => `${searchCalls(row)}\n${row.place.toLowerCase()}`})];
}

// `list` is "slow" or "inFlight".
function slowView(kind, list) {
  const selection = currentSelection();
  const rows = kind.trace[list].filter(row => selection.has(row.thread) &&
    (list === 'slow' ? selection.hasTime(row.start) : row.start < selection.endSlot * recording.slot));
  if (!rows.length)
    return empty(`There are none in ${selection}. `, link(NO_SELECTION, {}, 'Show everything'));
  return [make('div', {class: 'controls'}, searchBox()), table(list, [
    {title: 'function', isText: true, value: row => row.function.shortName},
    {title: list === 'slow' ? 'duration' : 'so far', value: row => row.duration, show: showTime},
    {title: 'began at', value: row => row.start, show: ns => `${(ns / 1e9).toFixed(3)} s`},
    ...threadColumns(),
    {title: 'stack', isText: true, size: 'wide', value: row => placeOf(kind, row.node),
      show: (place, row) => row.node
        ? make('details', {}, make('summary', {}, place), showStack(kind, row.node)) : '–'}],
  rows, {sortBy: list === 'slow' ? 'duration' : 'so far', searchText: searchCalls})];
}
