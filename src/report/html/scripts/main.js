// Chooses the tab, and draws the page again whenever the URL changes.
/* exported draw */

const hasSamples = kind => Boolean(kind.rows);
const hasCalls = list => kind => !earlier && kind.trace && (!list || kind.trace[list].length > 0);

const TABS = [
  {id: 'changes', title: 'Changes', suits: () => earlier, view: changesView},
  {id: 'groups', title: 'Stacks', suits: kind => !earlier && kind.groups, view: groupsView},
  {id: 'calls', title: 'Calls', suits: hasCalls(), view: callsView, compares: true},
  {id: 'sites', title: 'Call sites', suits: hasCalls('sites'), view: sitesView},
  {id: 'slow', title: 'Slow calls', suits: hasCalls('slow'), view: kind => slowView(kind, 'slow')},
  {id: 'inFlight', title: 'In flight', suits: hasCalls('inFlight'),
    view: kind => slowView(kind, 'inFlight')},
  {id: 'spread', title: 'Spread', suits: kind => hasCalls()(kind) && kind.processes.length > 1,
    view: spreadView},
  {id: 'flame', title: 'Flame graph', suits: hasSamples, view: flameView, compares: true},
  {id: 'functions', title: 'Functions', suits: hasSamples, view: functionsView, compares: true},
  {id: 'own', title: 'Your lines', suits: kind => !earlier && kind.rows, view: ownLinesView},
  {id: 'waits', title: 'Waits', view: waitsView,
    suits: kind => !earlier && kind.rows && kind.waits.length > 1 && !kind.groups},
  {id: 'curves', title: 'Over time', suits: () => recording.curves.length > 0, view: curvesView},
  {id: 'processes', title: 'Processes', suits: () => !earlier, view: processesView},
  {id: 'threads', title: 'Threads', suits: () => !earlier, view: threadsView},
];

const MANY_ROWS = 10000;
const REHEARSALS = [{tab: 'flame', graph: 'inverted'}, {tab: 'flame', graph: 'around'}, {tab: 'own'},
  {tab: 'processes'}, {tab: 'calls', by: 'process'}, {tab: 'spread'}];

const KEYS = '1 to 9 choose a tab, / searches, n and N jump to matches, i inverts, c shows callers ' +
  'and callees, Escape zooms out. Arrows move in the graph and in the strip, and Enter zooms in.';

const places = Object.fromEntries(['findings', 'strip', 'tabs', 'view'].map(name => [name, make('div')]));
places.selection = make('div', {class: earlier ? null : 'controls'});

function tabBar(kinds, kind, tabs, tab) {
  const names = Object.fromEntries(kinds.map(({name}) => [name, name]));
  return make('nav', {'aria-label': 'Views'},
    kinds.length > 1 && choice('kind', 'Kind of recording', names, kind.name,
      {zoom: '', callers: '', metric: '', match: ''}),
    tabs.map(({id, title}) => link({tab: id},
      {id: `tab-${id}`, class: 'tab', 'aria-current': id === tab.id ? 'page' : null}, title)));
}

const replace = (place, ...children) => place.replaceChildren(make('div', {}, ...children));

function draw() {
  readState();
  const kinds = recording.kinds.filter(
    ({name}) => !earlier || comparisons.some(found => found.kind === name));
  if (!kinds.length) return replace(places.view, empty('The recording holds no process.'));
  const kind = kinds.find(({name}) => name === state.kind) || firstKind(kinds);
  const tabs = TABS.filter(({suits}) => suits(kind));
  const tab = tabs.find(({id}) => id === state.tab) || tabs[0];
  const focused = document.activeElement;
  replace(places.findings, findings());
  if (!earlier) {
    refill(places.selection, selectionBar(kind));
    replace(places.strip, strip(kind));
  }
  replace(places.tabs, tabBar(kinds, kind, tabs, tab));
  replace(places.view, baseSelection() && !tab.compares && make('p', {class: 'note'},
    `This tab shows ${currentSelection()} alone. Graphs, functions and calls compare.`), tab.view(kind));
  if (focused !== document.activeElement)
    (document.getElementById(focused.id) || document.getElementById(`tab-${tab.id}`))
      .focus({preventScroll: true});
}

// Draws a large recording's views once, unseen. The first click on each then finds its sums made and
// its loops compiled, for a little more time to open.
function rehearse(kind) {
  if (!kind || earlier || (kind.rows || (kind.trace ? kind.trace.calls : [])).length < MANY_ROWS) return;
  for (const values of REHEARSALS) {
    const tab = TABS.find(({id}) => id === values.tab);
    readState({...values, function: kind.nodes.function[1] || 1});
    if (tab.suits(kind)) tab.view(kind);
  }
}

function takeShortcut(event) {
  const isTyping = event.target.matches('input, select');
  if (event.ctrlKey || event.metaKey || event.altKey || (isTyping && event.key !== 'Escape')) return;
  const byId = id => document.getElementById(id);
  const target = /^[1-9]$/.test(event.key) ? document.querySelectorAll('.tab')[event.key - 1] : byId({
    '/': 'search', n: 'next-match', N: 'previous-match', c: 'graph-around',
    i: state.graph === 'inverted' ? 'graph-down' : 'graph-inverted',
    Escape: byId('zoom-out') ? 'zoom-out' : event.target.id === 'lanes' && 'everything',
  }[event.key]);
  if (!target || (isTyping && event.target.value)) return;
  event.preventDefault();
  if (event.key === '/') target.select();
  target[event.key === '/' ? 'focus' : 'click']();
}

document.body.append(heading(), places.findings, notes(), places.selection, places.strip, places.tabs,
  make('main', {}, places.view), make('footer', {class: 'faint'}, `Keys: ${KEYS}`));
addEventListener('popstate', draw);
addEventListener('keydown', takeShortcut);
rehearse(firstKind(recording.kinds));
draw();
