// What the views of samples show: one selection, or two sides that are compared.
/* exported Profile, isRealChange, matchesSearch */

// The table's filter and the graph's search are one.
const matchesSearch = text => !state.search || text.includes(state.search.toLowerCase());

// The test of noise.c. `grains` are the amounts that one sample stands for; 0 if they are exact.
function isRealChange(values, grains, whole, tests) {
  const [before, after] = values, gap = Math.abs(after - before), both = grains[0] + grains[1];
  if (gap <= 0.1 * Math.min(before, after) || gap <= 0.005 * whole) return false;
  const pooled = (before * grains[1] + after * grains[0]) / both;
  const surprise = grains[0] && grains[1]
    ? sum([0, 1], i => values[i] && 2 * values[i] / grains[i] * Math.log(values[i] / pooled))
    : gap * gap / (both * Math.max(before, after));
  return surprise > 2 * Math.log(200 * tests);
}

function sidesOf(kind) {
  const selection = currentSelection(), base = baseSelection();
  if (earlier) {
    const {secondsBefore, secondsAfter} = comparisons.find(found => found.kind === kind.name);
    const old = earlier.kinds.find(found => found.name === kind.name);
    return [{kind: old, selection: new Part({}, earlier), seconds: secondsBefore},
      {kind, selection, seconds: secondsAfter}];
  }
  return [base, selection].filter(Boolean)
    .map(chosen => ({kind, selection: chosen, seconds: chosen.processSeconds(kind)}));
}

class Profile {
  constructor(kind) {
    this.kind = kind;
    this.metric = currentMetric(kind);
    this.countMetric = countMetric(kind, this.metric);
    this.hasPython = memo(kind, 'python',
      () => kind.nodes.function.some(id => functions[id].language === 'python'));
    this.frames = this.hasPython && ['python', 'native'].includes(state.frames) ? state.frames : 'all';
    this.sides = sidesOf(kind);
    this.isComparison = this.sides.length > 1;
    this.tree = treeOf([...new Set(this.sides.map(side => side.kind))], this.frames);
    for (const side of this.sides) {
      side.weights = this.tree.weigh(side.kind, side.selection, this.metric);
      // Most drawings show no count but the total, so the others wait until they are asked for.
      Object.defineProperty(side, 'counts',
        {get: () => this.tree.weigh(side.kind, side.selection, this.countMetric)});
      side.scale = this.isComparison && !kind.groups && side.seconds ? 1 / side.seconds : 1;
      side.grain = side.scale * (this.metric.unit === 'count'
        ? Number(!kind.groups) : largest(side.kind.processes, process => process.interval));
    }
    this.current = this.sides[this.sides.length - 1];
    this.whole = this.current.weights.total[0];
  }

  get isEmpty() {
    return this.sides.every(side => !side.weights.total[0]);
  }

  show(amount) {
    return showAmount(amount, this.metric.unit);
  }

  // Takes the amounts of both sides, already scaled.
  isReal(values) {
    const whole = largest(this.sides, side => side.weights.total[0] * side.scale);
    return isRealChange(values, this.sides.map(side => side.grain), whole, functions.length);
  }

  whyEmpty() {
    const hasOthers = this.kind.rows.length > 0;
    return whyEmpty(this.kind, this.current.selection, `samples of “${this.metric.title}”`, hasOthers
      ? 'Another measure has some.' : 'The program did none of that while it was recorded.');
  }

  summary() {
    const describe = side => {
      const samples = showSamples(
        totalOf(rowAmounts(side.kind, side.selection, this.countMetric)), this.countMetric);
      return this.metric.unit === 'count'
        ? samples : `${this.show(side.weights.total[0])}, ${samples}`;
    };
    if (!this.isComparison)
      return make('p', {id: 'summary'}, `${this.metric.title} in ${this.current.selection}: `,
        make('b', {}, describe(this.current)));
    const unit = this.kind.groups ? '' :
      `Below, amounts are per second${earlier ? '' : ' of one process'}.`;
    return make('p', {id: 'summary'}, this.sides.map((side, i) => [
      `${i ? 'After' : 'Before'} (${side.kind.recording.name || side.selection}): `,
      make('b', {}, describe(side)), '. ']), faint(unit));
  }

  controls(...more) {
    const {metrics} = this.kind, onchange = event => go({metric: event.target.value, zoom: ''});
    return make('div', {class: 'controls'},
      metrics.length > 1 && make('select', {id: 'metric', 'aria-label': 'Measure', onchange},
        metrics.map(metric => make('option',
          {value: metric.name, selected: metric === this.metric ? '' : null}, metric.title))),
      this.hasPython && choice('frames', 'Frames',
        {all: 'All frames', python: 'Python', native: 'Native'}, this.frames, {zoom: ''}),
      more);
  }
}
