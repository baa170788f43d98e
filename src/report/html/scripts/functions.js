// The tables of samples: by function, by the user's own lines, and by wait.
/* exported chosenFunction, functionPanel, functionsView, ownLinesView, waitsView */

const chosenFunction = () => Number(state.function) > 0 && functions[Number(state.function)];

function amountColumn(title, profile, value) {
  return {title, value, show: amount => amount === null ? '–' : shareCell(
    `${profile.show(amount)} (${showPercent(amount, profile.whole)})`, amount, profile.whole)};
}

// What ends in each of the kind's own nodes, which still have their lines.
function nodeAmounts({kind, current, metric}) {
  const amounts = rowAmounts(kind, current.selection, metric);
  return memo(amounts, 'nodes', () => {
    const {parent, function: ids, length} = kind.nodes;
    const self = sumsBy(kind.rows.node, amounts, length), total = totalsOf(self, parent);
    for (let node = length - 1; node > 0; node--) {
      if (!isState[ids[node]]) continue;
      self[parent[node]] += self[node];
      self[node] = 0;
    }
    return {self, total};
  });
}

function linesOf(profile, shown) {
  const {kind} = profile, {parent, function: ids, line, file, length} = kind.nodes;
  const {self, total} = nodeAmounts(profile), lines = new Map();
  const caller = new Int32Array(length); // the nearest node of the same function above each
  for (let node = 1; node < length; node++) {
    caller[node] = ids[parent[node]] === shown.id ? parent[node] : caller[parent[node]];
    if (ids[node] !== shown.id || !total[node]) continue;
    const key = line[node] * kind.files.length + file[node];
    if (!lines.has(key)) lines.set(key, {node, self: 0, total: 0});
    let outer = caller[node];
    while (outer && line[outer] !== line[node]) outer = caller[outer];
    lines.get(key).self += self[node];
    lines.get(key).total += outer ? 0 : total[node];
  }
  return [...lines.values()];
}

function functionPanel(profile) {
  const shown = chosenFunction(), {kind, tree, current} = profile;
  if (!shown) return null;
  const {self, total} = tree.byFunction(current.weights);
  const lines = memo(nodeAmounts(profile), shown, () => linesOf(profile, shown));
  const figure = amount => `${profile.show(amount)} (${showPercent(amount, profile.whole)})`;
  const columns = [
    {title: 'line', isText: true, value: ({node}) => showLine(kind, node) || 'not known',
      show: (text, {node}) => make('span', {title: kind.files[kind.nodes.file[node]]}, text)},
    amountColumn('self', profile, row => row.self), amountColumn('total', profile, row => row.total)];
  return make('aside', {id: 'function'},
    link({function: '', graph: state.graph === 'around' ? '' : state.graph},
      {class: 'close', 'aria-label': 'Close'}, '×'),
    make('h3', {}, shown.shortName), make('p', {}, faint(shown.library)),
    shown.name !== shown.shortName && make('p', {class: 'full-name'}, shown.name),
    make('p', {}, `Self ${figure(self[shown.id])}, total ${figure(total[shown.id])}, `,
      showSamples(tree.byFunction(current.counts).total[shown.id], profile.countMetric)),
    make('p', {}, link({tab: 'flame', graph: 'around', zoom: '', callers: ''}, {id: 'around'},
      'Callers and callees')),
    lines.some(({node}) => kind.nodes.line[node])
      ? table('lines', columns, lines, {sortBy: 'total', first: 10})
      : empty(lines.length ? 'Its lines are not known: it has no debug information.'
        : 'It has no samples in this selection.'));
}

function sampleColumns(profile) {
  const {tree, current} = profile, {self, total} = tree.byFunction(current.weights);
  const counts = tree.byFunction(current.counts).total;
  return [
    amountColumn('self', profile, ({id, language}) => language === 'state' ? null : self[id]),
    amountColumn('total', profile, ({id}) => total[id]),
    {title: profile.countMetric.title.toLowerCase(), value: ({id}) => counts[id], show: showCount}];
}

function changeColumns(profile) {
  const sums = profile.sides.map(side => profile.tree.byFunction(side.weights));
  return ['self', 'total'].flatMap(part => {
    const values = ({id}) => sums.map((amounts, i) => amounts[part][id] * profile.sides[i].scale);
    const change = shown => values(shown)[1] - values(shown)[0];
    const show = amount => profile.show(amount);
    return [
      {title: `${part} before`, value: shown => values(shown)[0], show},
      {title: `${part} after`, value: shown => values(shown)[1], show},
      {title: `${part} change`, value: shown => Math.abs(change(shown)), show: (_, shown) =>
        changeCell(change(shown), profile.metric.unit, profile.isReal(values(shown)))}];
  });
}

function functionsView(kind) {
  const profile = new Profile(kind);
  if (profile.isEmpty) return [profile.controls(), profile.whyEmpty()];
  const totals = profile.sides.map(side => profile.tree.byFunction(side.weights).total);
  const rows = functions.filter(({id}) => totals.some(total => total[id]));
  const columns = [
    {title: 'function', isText: true, size: 'wide', value: shown => shown.shortName,
      show: (_, shown) => nameOf(shown)},
    {title: 'library', isText: true, value: shown => shown.library},
    ...(profile.isComparison ? changeColumns : sampleColumns)(profile)];
  const sortBy = profile.isComparison ? 'self change' : 'self';
  return [profile.controls(searchBox(), state.search && new Matches(profile).summary()),
    profile.summary(), make('div', {class: 'split'},
      table('functions', columns, rows, {sortBy, searchText: shown => shown.searchText}),
      functionPanel(profile))];
}

// As on the terminal: the innermost line of the user's Python, of any Python, or of their own code.
function linesToBlame(kind) {
  return memo(kind, 'blame', () => {
    const {parent, function: ids, length} = kind.nodes, blamed = new Int32Array(length);
    const worths = Uint8Array.from(functions, ({language, own}) => 2 * (language === 'python') + !!own);
    for (let node = 1; node < length; node++) {
      const above = blamed[parent[node]], worth = worths[ids[node]];
      blamed[node] = worth && worth >= worths[ids[above]] ? node : above;
    }
    return blamed;
  });
}

// For each node, the first one that has the same line to blame.
function placesOf(kind) {
  return memo(kind, 'places', () => {
    const {line, function: ids, length} = kind.nodes, blamed = linesToBlame(kind);
    const places = new Int32Array(length), firsts = new Map(), functionCount = functions.length;
    for (let node = 1; node < length; node++) {
      if (blamed[node] !== node) {
        places[node] = places[blamed[node]];
        continue;
      }
      const key = line[node] * functionCount + ids[node];
      places[node] = firsts.get(key) || firsts.set(key, node).get(key);
    }
    return places;
  });
}

// Sums the rows by their line to blame and by `keys`, a column of the rows, if that is given.
function sumByLine({kind, current, metric, countMetric: counted}, keys) {
  const amounts = rowAmounts(kind, current.selection, metric), places = placesOf(kind);
  const counts = rowAmounts(kind, current.selection, counted), leaves = kind.rows.node, sums = new Map();
  for (let i = 0; i < amounts.length; i++) {
    const node = places[leaves[i]], extra = keys ? keys[i] : 0;
    if (!amounts[i] || !(keys ? extra : node)) continue;
    const key = extra * places.length + node;
    const row = sums.get(key) || sums.set(key, {node, extra, amount: 0, count: 0}).get(key);
    row.amount += amounts[i];
    row.count += counts[i];
  }
  return [...sums.values()].map(row => ({...row, shown: functions[kind.nodes.function[row.node]]}));
}

function lineColumns(profile) {
  return [
    {title: 'function', isText: true, value: row => row.shown.shortName,
      show: (_, row) => row.node ? nameOf(row.shown) : faint('none of your own')},
    {title: 'line', isText: true, value: row => showLine(profile.kind, row.node) || row.shown.library},
    amountColumn('amount', profile, row => row.amount),
    {title: profile.countMetric.title.toLowerCase(), value: row => row.count, show: showCount}];
}

function ownLinesView(kind) {
  const profile = new Profile(kind), rows = sumByLine(profile);
  if (profile.isEmpty) return [profile.controls(), profile.whyEmpty()];
  if (!rows.length) return empty('All of these samples lie in libraries, with no code of your own.');
  return [profile.controls(searchBox()), profile.summary(),
    make('p', {}, faint('Each line of your own code, with all that it calls in libraries.')),
    make('div', {class: 'split'}, table('own', lineColumns(profile), rows,
      {sortBy: 'amount', searchText: row => row.shown.searchText}), functionPanel(profile))];
}

function waitsView(kind) {
  const profile = new Profile(kind), rows = sumByLine(profile, kind.rows.wait);
  if (!rows.length)
    return [profile.controls(), whyEmpty(kind, currentSelection(), 'waits in this measure', '')];
  const wait = {title: 'wait', isText: true, size: 'wide', value: row => kind.waits[row.extra]};
  const searchText = row => `${row.shown.searchText}\n${wait.value(row).toLowerCase()}`;
  return [profile.controls(searchBox()), profile.summary(), make('div', {class: 'split'},
    table('waits', [wait, ...lineColumns(profile)], rows, {sortBy: 'amount', searchText}),
    functionPanel(profile))];
}
