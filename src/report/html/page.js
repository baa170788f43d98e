// Draws `data`. Names come from the target, so they only ever become text nodes and attributes.
const MOST_ROWS = 500, MOST_OPEN_NOTES = 20, ROW_HEIGHT = 19;

function make(tag, attributes = {}, ...children) {
  const isSvg = ['svg', 'rect', 'line', 'text', 'polyline', 'title'].includes(tag);
  const element = isSvg ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith('on')) element[key] = value;
    else element.setAttribute(key, value);
  }
  element.append(...children);
  return element;
}

function scaled(units, step) {
  return value => {
    let unit = 0;
    for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
    return `${value.toFixed(!unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${units[unit]}`;
  };
}
const time = scaled(['ns', 'µs', 'ms', 's'], 1000), bytes = scaled(['B', 'KiB', 'MiB', 'GiB', 'TiB'], 1024);
const count = value => value.toLocaleString('en-US');
const percent = (part, whole) => `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;
const largest = values => values.reduce((a, b) => Math.max(a, b), 0);

const showUnit = {count, nanoseconds: time, bytes};

const processes = new Map(data.processes.map(([label, kind, method, host, command, id, start, duration]) =>
  [id, {label, kind, method, host, command, id, start, duration}]));
const labelOf = id => processes.get(id)?.label ?? '?';
const profiles = data.kinds.filter(kind => kind.metrics), hasCalls = data.kinds.some(kind => kind.hasCalls);

function section(title, ...children) {
  document.body.append(make('section', {}, make('h2', {}, title), ...children));
}

// A column is [heading, value of a row, how to show it]. Without the last, the value is text.
function table(columns, rows, sortBy) {
  let descending = true;
  const body = make('tbody'), rest = make('p', {class: 'faint'});
  const filter = make('input', {type: 'search', placeholder: 'Filter', 'aria-label': 'Filter', oninput: draw});
  const headings = columns.map(([heading, , show], index) => make('th', {
    class: show ? '' : 'text', tabindex: 0,
    onclick() { descending = index === sortBy ? !descending : Boolean(show); sortBy = index; draw(); },
    onkeydown(event) { if (event.key === 'Enter') this.click(); },
  }, heading));
  function draw() {
    const key = columns[sortBy][1], word = filter.value.toLowerCase();
    const shown = rows.filter(row => columns.some(([, value, show]) => !show && value(row).toLowerCase().includes(word)));
    shown.sort((a, b) => (key(a) > key(b) ? 1 : key(a) < key(b) ? -1 : 0) * (descending ? -1 : 1));
    headings.forEach(heading => heading.removeAttribute('aria-sort'));
    headings[sortBy].setAttribute('aria-sort', descending ? 'descending' : 'ascending');
    body.replaceChildren(...shown.slice(0, MOST_ROWS).map(row => make('tr', {}, ...columns.map(([, value, show]) =>
      show ? make('td', {}, show(value(row), row)) : make('td', {class: 'text', title: value(row)}, value(row))))));
    rest.textContent = shown.length > MOST_ROWS ? `${count(shown.length - MOST_ROWS)} more rows; sort or filter to see them.` : '';
  }
  draw();
  return make('div', {}, ...(rows.length > 12 ? [make('div', {class: 'controls'}, filter)] : []),
    make('div', {class: 'scroll'}, make('table', {}, make('thead', {}, make('tr', {}, ...headings)), body)), rest);
}

// All rows of a table share one logarithmic axis, so their shapes can be compared.
function histogramColumn(rows) {
  const timed = rows.filter(row => row.bins.length);
  const low = timed.reduce((least, row) => Math.min(least, row.firstBin), 200);
  const high = largest(timed.map(row => row.firstBin + row.bins.length)), width = 200 / Math.max(high - low, 1);
  const edge = bin => time(2 ** (bin / 2));
  const draw = (_, row) => make('svg', {class: 'histogram', width: 200, height: 22}, make('line', {x1: 0, x2: 200, y1: 22, y2: 22}),
    ...row.bins.flatMap((calls, i) => {
      const height = 1 + 20 * calls / largest(row.bins), bin = row.firstBin + i;
      return calls ? [make('rect', {x: (bin - low) * width, y: 22 - height, width: width * 0.85, height},
        make('title', {}, `${edge(bin)} to ${edge(bin + 1)}: ${count(calls)} calls`))] : [];
    }));
  return [timed.length ? `latency, ${edge(low)} to ${edge(high)}` : 'latency', row => row.p50, draw];
}

function callsTable(raw, ...extra) {
  const rows = raw.map(([name, library, thread, process, tid, calls, total, self, mean, p50, p99, longest, firstBin, ...bins]) =>
    ({name, library, thread, process, tid, calls, total, self, mean, p50, p99, longest, firstBin, bins}));
  const times = ['total', 'self', 'mean', 'p50', 'p99', 'longest'].map(key => [key, row => row[key], time]);
  return table([['function', row => row.name], ...extra, ['calls', row => row.calls, count], ...times, histogramColumn(rows)],
    rows, 2 + extra.length);
}

function showCalls() {
  const ofProcess = processes.size > 1 ? [['process', row => labelOf(row.process)]] : [];
  section('Calls', callsTable(data.byFunction, ['library', row => row.library]));
  if (data.inFlight.length)
    section('Still in flight', table([['function', row => row[4]], ['process', row => labelOf(row[0])],
      ['thread', row => `${row[1]} ${row[2]}`], ['depth', row => row[3], count], ['so far', row => row[5], time]], data.inFlight, 4));
  if (data.spread.length) {
    const straggler = data.spread.find(row => row[6]);
    section('Spread between processes', make('p', {class: 'faint'},
      straggler ? `Likely straggler: ${straggler[1]}. It waited least in ${straggler[0]}.`
        : 'In a call where ranks wait for each other, the one that spends least is the straggler.'),
    table([['function', row => row[0]], ['least', row => row[3], time], ['in', row => row[1]], ['median', row => row[4], time],
      ['most', row => row[5], time], ['in', row => row[2]], ['difference', row => row[5] - row[3], time]], data.spread, 6));
    section('Calls by process', callsTable(data.byProcess, ...ofProcess));
  }
  if (data.callsHaveThreads)
    section('Calls by thread', callsTable(data.byThread, ['thread', row => row.tid ? `${row.tid} ${row.thread}` : 'others'], ...ofProcess));
}

function flameGraph(tree) {
  const nodes = tree.nodes.map(([parent, id, line, ...values]) => {
    const [name, library] = tree.functions[id];
    return {parent, values, name: line ? `${name} (${library}:${line})` : name, library, children: []};
  });
  nodes.slice(1).forEach(node => nodes[node.parent].children.push(node));
  nodes.forEach(node => node.children.sort((a, b) => a.name < b.name ? -1 : 1));
  let focus = nodes[0];
  const graph = make('div', {class: 'flame'}), found = make('span', {class: 'faint'});
  const search = make('input', {type: 'search', class: 'search', placeholder: 'Search', 'aria-label': 'Search', oninput: draw});
  const choice = make('select', {'aria-label': 'Measure', onchange: draw}, ...tree.metrics.map(([title], index) => make('option', {value: index}, title)));
  choice.value = tree.main;
  const show = value => showUnit[tree.metrics[choice.value][1]](value);
  const weight = node => node.values[choice.value];
  const matches = node => search.value && node.name.toLowerCase().includes(search.value.toLowerCase());
  const matched = node => matches(node) ? weight(node) : node.children.reduce((sum, child) => sum + matched(child), 0);
  function box(node, depth, left, width, kind) {
    const hue = [...node.library].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 55, 7);
    graph.append(make('div', {
      class: `${kind} ${matches(node) ? 'match' : ''}`, onclick() { focus = node; draw(); },
      title: `${node.name}\n${node.library}\n${show(weight(node))}, ${percent(weight(node), weight(nodes[0]))}`,
      style: `top:${depth * ROW_HEIGHT}px;left:${left}%;width:${width}%;background:hsl(${hue} 85% ${68 + node.name.length % 4 * 3}%)`,
    }, width > 1.5 ? node.name : ''));
  }
  function place(node, depth, left) {
    const width = 100 * weight(node) / weight(focus);
    if (!(width >= 0.08)) return depth;
    box(node, depth, left, width, '');
    return largest([depth + 1, ...node.children.map(child => {
      const bottom = place(child, depth + 1, left);
      left += 100 * weight(child) / weight(focus);
      return bottom;
    })]);
  }
  function draw() {
    const above = [];
    for (let node = focus; node !== nodes[0];) above.unshift(node = nodes[node.parent]);
    graph.replaceChildren();
    above.forEach((node, depth) => box(node, depth, 0, 100, 'above'));
    graph.style.height = `${place(focus, above.length, 0) * ROW_HEIGHT}px`;
    found.textContent = search.value ? `${percent(matched(nodes[0]), weight(nodes[0]))} matches` : 'Click a frame to zoom in.';
  }
  draw();
  const reset = make('button', {onclick() { focus = nodes[0]; draw(); }}, 'Reset zoom');
  return make('div', {}, make('div', {class: 'controls'}, ...(tree.metrics.length > 1 ? [choice] : []), search, reset, found), graph);
}

function heapPlot() {
  const series = new Map(), start = data.heapSizes.reduce((least, row) => Math.min(least, row[1]), Infinity);
  for (const [id, at, size] of data.heapSizes) series.set(id, series.get(id) ?? []).get(id).push([at - start, size]);
  const span = largest(data.heapSizes.map(row => row[1] - start)) || 1, top = largest(data.heapSizes.map(row => row[2])) || 1;
  const x = at => 70 + 1100 * at / span, y = size => 190 - 180 * size / top;
  return make('svg', {class: 'plot', viewBox: '0 0 1200 215'},
    ...[0, 0.25, 0.5, 0.75, 1].flatMap(part => [
      make('line', {x1: x(0), x2: x(span), y1: y(part * top), y2: y(part * top)}),
      make('text', {x: 64, y: y(part * top) + 4, 'text-anchor': 'end'}, bytes(part * top)),
      make('text', {x: x(part * span), y: 208, 'text-anchor': 'middle'}, part ? time(part * span * 1e6) : '0')]),
    ...[...series].map(([id, points], i) => make('polyline',
      {points: points.map(([at, size]) => `${x(at)},${y(size)}`).join(' '), stroke: `hsl(${(210 + 137 * i) % 360} 60% 50%)`},
      make('title', {}, labelOf(id)))));
}

function showProfile(profile) {
  const {metrics, main} = profile, [title] = metrics[main], totals = profile.nodes[0].slice(3);
  // Counts go with the amounts beside them, and are left to the flame graph.
  const shown = [main, ...[...metrics.keys()].filter(i => i !== main && metrics[i][1] !== 'count' && totals[i])];
  const columns = shown.flatMap(i => ['self', 'total'].map((part, half) => [
    shown.length > 1 ? `${metrics[i][0]}, ${part}` : part, row => row[3 + half * metrics.length + i],
    value => showUnit[metrics[i][1]](value) + (i === main ? ` (${percent(value, totals[i])})` : '')]));
  section(`${title} by stack`, flameGraph(profile));
  section(`${title} by function`, table([['function', row => row[0]], ['library', row => row[1]], ['line', row => row[2]], ...columns],
    profile.functions.slice(1), 3));
}

const describe = process => process.kind + process.method;

function showHeading() {
  const all = [...processes.values()], [first] = all, distinct = new Set(all.map(process => process.label)).size;
  document.title = `perch: ${distinct === 1 ? first.command.slice(0, 80) : `${distinct} processes`}`;
  document.body.append(make('h1', {}, document.title));
  if (first)
    document.body.append(make('p', {class: 'faint'}, [...new Set(all.map(describe)), ...(distinct === 1 ? [`${first.label} on ${first.host}`] : []),
      new Date(first.start).toLocaleString(), time(largest(all.map(process => process.duration))),
      ...data.kinds.map(kind => kind.force).filter(Boolean)].join(' · ')));
  const notes = data.notes.map(([label, text]) => make('p', {class: 'note'}, label ? `${label}: ${text}` : text));
  document.body.append(...notes.splice(0, MOST_OPEN_NOTES));
  if (notes.length) document.body.append(make('details', {}, make('summary', {}, `${count(notes.length)} more notes`), ...notes));
}

function showProcesses() {
  const column = (title, pairs, show) => {
    const totals = new Map(pairs);
    return [title, process => totals.get(process.id) ?? -1, value => value < 0 ? '' : show(value)];
  };
  const totals = profiles.map(({metrics, main, totals}) => column(metrics[main][0], totals, showUnit[metrics[main][1]]));
  if (hasCalls) totals.unshift(column('in calls', data.callTotals.filter(row => row[1]).map(row => [row[0], row[2]]), time));
  section('Processes', table([['process', process => process.label], ['host', process => process.host],
    ['command', process => process.command], ['recorded', describe], ['for', process => process.duration, time], ...totals],
  [...processes.values()], totals.length ? 5 : 4));
}

showHeading();
if (hasCalls) showCalls();
profiles.forEach(showProfile);
if (data.heapSizes.length) section('Live bytes over time', heapPlot());
if (processes.size > 1) showProcesses();
