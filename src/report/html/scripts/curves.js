// Sizes and other readings over time, with a line for each process.
/* exported curvesView */

const NAMED_LINES = 8;

function curvePlot(curve, selection) {
  const points = curve.points.filter(point => selection.hasTime(point.milliseconds * 1e6) &&
    selection.processes.has(recording.processes[point.process]));
  if (!points.length) return empty(`There are no readings in ${selection}.`);
  const lines = [...groupBy(points, point => recording.processes[point.process])]
    .map(([process, own]) => ({process, own, last: own[own.length - 1].value}))
    .sort((a, b) => b.last - a.last);
  const [from, to] = [selection.firstSlot, selection.endSlot].map(slot => slot * recording.slot / 1e6);
  const top = largest(points, point => point.value) || 1;
  const path = ({own}) => 'M' + own.map(({milliseconds, value}) =>
    `${(1000 * (milliseconds - from) / (to - from)).toFixed(1)} ${(200 - 200 * value / top).toFixed(1)}`)
    .join('L') + 'h0';
  const named = lines.slice(0, NAMED_LINES), others = lines.slice(NAMED_LINES);
  return [make('div', {class: 'curve'},
    make('div', {class: 'scale'}, [1, 0.5, 0].map(part => faint(showAmount(part * top, curve.unit)))),
    svg('svg', {viewBox: '0 0 1000 200', preserveAspectRatio: 'none', role: 'img', 'aria-label': curve.name},
      svg('path', {class: 'grid', d: 'M0 0H1000M0 100H1000M0 200H1000'}),
      others.length > 0 && svg('path', {class: 'tint-none', d: others.map(path).join('')}),
      named.map((line, i) => svg('path', {class: `tint-line-${i}`, d: path(line)},
        svg('title', {}, line.process.label)))),
    make('span'), timeAxis(from / 1000, to / 1000)),
  legend(Object.fromEntries([
    ...named.map(({process, last}, i) => [`line-${i}`, `${process.label}: ${showAmount(last, curve.unit)}`]),
    ...(others.length ? [['none', `${showCount(others.length)} others, which end lower`]] : [])]))];
}

function curvesView() {
  return recording.curves.map(curve => make('section', {},
    make('h3', {}, curve.name), curvePlot(curve, currentSelection())));
}
