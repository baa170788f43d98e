// The tab of the flame graph.
/* exported flameView */

const GRAPHS = {down: 'Top down', inverted: 'Inverted', around: 'Callers and callees'};

function heaviestFunction(profile) {
  const {self} = profile.tree.byFunction(profile.current.weights);
  return functions.reduce((best, shown) => self[shown.id] > self[best.id] ? shown : best);
}

// Boxes keep the children that they have found, so a zoom need not find them again.
function boxesOf(profile, Direction, shown) {
  const key = [Direction.name, shown && shown.id, state.base].join();
  return memo(profile.current.weights, key, () => new Direction(profile, shown));
}

function drawGraphs(profile, graph, isMatch) {
  if (graph !== 'around') {
    const boxes = boxesOf(profile, graph === 'inverted' ? Upward : Downward);
    return [{boxes, ...flameGraph(profile, boxes, 'zoom', {isMatch})}];
  }
  const shown = chosenFunction() || heaviestFunction(profile);
  const [callers, callees] = [Upward, Downward].map(direction => boxesOf(profile, direction, shown));
  return !callees.root.width ? [] : [
    {title: `Callers of ${shown.shortName}`, ...flameGraph(profile, callers, 'callers', {isMatch})},
    {title: `What ${shown.shortName} calls`, boxes: callees,
      ...flameGraph(profile, callees, 'zoom', {isMatch})}];
}

function flameView(kind) {
  const profile = new Profile(kind);
  if (profile.isEmpty) return [profile.controls(), profile.whyEmpty()];
  const graph = Object.keys(GRAPHS).includes(state.graph) ? state.graph : 'down';
  const matches = new Matches(profile), graphs = drawGraphs(profile, graph, matches.isMatch);
  const last = graphs[graphs.length - 1], reset = {zoom: '', callers: '', match: ''};
  return [
    profile.controls(choice('graph', 'Graph', GRAPHS, graph, reset), searchBox(),
      state.search && last && [matches.buttons(),
        matches.summary(last.boxes, last.chain[last.chain.length - 1])],
      (state.zoom || state.callers) &&
        make('button', {id: 'zoom-out', onclick: () => go(reset)}, 'Zoom out')),
    make('div', {class: 'caption'}, profile.summary(), profile.isComparison
      ? legend(CHANGE_LEGEND) : legendOf(new Set(graphs.flatMap(({colours}) => colours)))),
    make('p', {id: 'pointed'}, faint(profile.isComparison ? 'Widths are both sides together. ' : '',
      'Point at a box for its figures. Click it to zoom in and see its lines.')),
    make('div', {class: 'split'},
      make('div', {class: graph}, graphs.map(({title, element}) =>
        [title && make('h3', {}, title), make('div', {class: 'frame'}, element)]),
      !last && empty('This function has no samples in this selection, or its frames are hidden.')),
      functionPanel(profile))];
}
