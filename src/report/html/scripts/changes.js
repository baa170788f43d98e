// The tables of perch diff, as difference.c worked them out.
/* exported changeCell, changeTableColumns, changesView */

function changeCell(change, unit, isReal) {
  if (!isReal) return make('span', {class: 'faint', title: 'within noise'}, showChange(change, unit));
  return make('b', {class: change > 0 ? 'more' : 'less'}, showChange(change, unit));
}

function showRatio({before, after}) {
  if (!before || !after) return before === after ? '' : before ? 'gone' : 'new';
  if (after > 10 * before) return `×${showCount(Math.round(after / before))}`;
  return `${after < before ? '−' : '+'}${Math.abs(100 * (after - before) / before).toFixed(0)}%`;
}

function changeTableColumns(unit, ofCalls) {
  const column = (title, field, show) => ({title, value: row => row[field], show});
  const amount = value => showAmount(value, unit), mean = ns => ns ? showTime(ns) : '–';
  return [column('before', 'before', amount), column('after', 'after', amount),
    {title: 'change', value: row => Math.abs(row.after - row.before),
      show: (_, row) => changeCell(row.after - row.before, unit, row.real)},
    {title: 'by', value: row => row.after / row.before || 0, show: (_, row) => showRatio(row)},
    ...(ofCalls ? [column('mean before', 'meanBefore', mean), column('mean after', 'meanAfter', mean),
      column('calls/s before', 'rateBefore', showCount),
      column('calls/s after', 'rateAfter', showCount)] : [])];
}

function comparisonSection(comparison, index) {
  const {title, unit, changes, withCallees, ofCalls} = comparison;
  const named = memo(functions, 'names', () => new Map(functions.map(shown => [shown.name, shown])));
  const [real, noise] = [1, 0].map(wanted => changes.filter(change => change.real === wanted));
  const name = text => named.has(text) && !ofCalls
    ? nameOf(named.get(text), {tab: 'flame', graph: 'around', function: named.get(text).id, zoom: ''})
    : text;
  const columns = [{title: 'function', isText: true, size: 'wide', value: row => row.name, show: name},
    {title: 'where', isText: true, value: row => row.where}, ...changeTableColumns(unit, ofCalls)];
  const searchText = row => `${row.name}\n${row.where}`.toLowerCase(), id = `noise-${index}`;
  if (withCallees && !real.length) return null;
  return make('section', {},
    make('h3', {}, withCallees ? `${title} of your own functions, with all that they call`
      : [`${title}${comparison.perSecond ? ', per second' : ''}: `,
        `${showAmount(comparison.before, unit)} before, ${showAmount(comparison.after, unit)} after`]),
    real.length ? table(`changes-${index}`, columns, real, {searchText})
      : empty('No function changed by more than noise.'),
    !withCallees && noise.length > 0 && [
      make('p', {}, make('button', {id: `show-${id}`, 'aria-expanded': Boolean(state[id]),
        onclick: () => go({[id]: state[id] ? '' : 1})},
      `Within noise, or too small to matter: ${plural(comparison.count - real.length, 'function')}`)),
      state[id] && table(id, columns, noise, {searchText})]);
}

function changesView(kind) {
  return [make('div', {class: 'controls'}, searchBox()), comparisons.map(
    (comparison, index) => comparison.kind === kind.name && comparisonSection(comparison, index))];
}
