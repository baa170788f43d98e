// Draws `data`. Names come from the target, so they only ever become text nodes and attributes.
const MOST_ROWS = 500, ROW_HEIGHT = 19;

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

const processes = new Map(data.processes.map(
  ([label, kind, engine, host, command, id, rank, start, duration, pause, interval, dropped, complete]) =>
    [id, {label, kind, engine, host, command, id, rank, start, duration, pause, interval, dropped, complete}]));
const labelOf = id => processes.get(id)?.label ?? '?';
const hasKind = kind => [...processes.values()].some(process => process.kind === kind);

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
    section('Spread between processes', make('p', {class: 'faint'},
      'In a call where ranks wait for each other, the one that spends least is the straggler.'),
    table([['function', row => row[0]], ['least', row => row[3], time], ['in', row => row[1]], ['median', row => row[4], time],
      ['most', row => row[5], time], ['in', row => row[2]], ['difference', row => row[5] - row[3], time]], data.spread, 6));
    section('Calls by process', callsTable(data.byProcess, ...ofProcess));
  }
  if (new Set(data.byThread.map(row => `${row[3]} ${row[4]}`)).size > processes.size)
    section('Calls by thread', callsTable(data.byThread, ['thread', row => row.tid ? `${row.tid} ${row.thread}` : 'others'], ...ofProcess));
}

function flameGraph(tree, metrics, show) {
  const nodes = tree.nodes.map(([parent, id, ...values]) =>
    ({parent, values, name: tree.functions[id][0], library: tree.functions[id][1], children: []}));
  nodes.slice(1).forEach(node => nodes[node.parent].children.push(node));
  nodes.forEach(node => node.children.sort((a, b) => a.name < b.name ? -1 : 1));
  let focus = nodes[0];
  const graph = make('div', {class: 'flame'}), found = make('span', {class: 'faint'});
  const search = make('input', {type: 'search', class: 'search', placeholder: 'Search', 'aria-label': 'Search', oninput: draw});
  const choice = make('select', {'aria-label': 'Measure', onchange: draw}, ...metrics.map(([name, index]) => make('option', {value: index}, name)));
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
  return make('div', {}, make('div', {class: 'controls'}, ...(metrics.length > 1 ? [choice] : []), search, reset, found), graph);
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

const functionColumns = [['function', row => row[0]], ['library', row => row[1]]];

function showCpu() {
  const share = value => `${time(value)} (${percent(value, data.cpu.nodes[0][2])})`;
  section('CPU time by stack', flameGraph(data.cpu, [['CPU time', 0]], time));
  section('CPU time by function', table([...functionColumns, ['self', row => row[2], share], ['total', row => row[3], share]],
    data.cpu.functions.slice(1), 2));
}

function showHeap() {
  section('Live bytes over time', heapPlot());
  section('Heap by stack', flameGraph(data.heap, [['Still live', 1], ['Allocated', 0]], bytes));
  section('Heap by function', table([...functionColumns, ['live, self', row => row[4], bytes], ['live, total', row => row[5], bytes],
    ['allocated, self', row => row[2], bytes], ['allocated, total', row => row[3], bytes]], data.heap.functions.slice(1), 2));
}

function describe(process) {
  if (process.kind === 'cpu') return `cpu, ${process.engine} engine at ${Math.round(1e9 / process.interval)} Hz`;
  if (process.kind === 'heap') return process.interval ? `heap, estimated from a sample every ${bytes(process.interval)}` : 'heap, exact';
  return process.kind;
}

function showHeading() {
  const all = [...processes.values()], [first] = all, distinct = new Set(all.map(process => process.label)).size;
  document.title = `perch: ${distinct === 1 ? first.command.slice(0, 80) : `${distinct} processes`}`;
  document.body.append(make('h1', {}, document.title));
  if (first)
    document.body.append(make('p', {class: 'faint'}, [...new Set(all.map(describe)), ...(distinct === 1 ? [`${first.label} on ${first.host}`] : []),
      new Date(first.start).toLocaleString(), time(largest(all.map(process => process.duration))),
      `longest pause ${time(largest(all.map(process => process.pause)))}`].join(' · ')));
  const notes = [...all.filter(process => process.dropped).map(process => `${process.label}: ${count(process.dropped)} events were dropped`),
    ...all.filter(process => !process.complete).map(process => `${process.label}: the recording was cut short`), ...data.notes.map(row => row[1])];
  document.body.append(...[...new Set(notes)].slice(0, 20).map(note => make('p', {class: 'note'}, note)));
}

function showProcesses() {
  const totals = new Map(data.totals.map(([id, ...values]) => [id, values]));
  const total = (kind, index) => process => process.kind === kind ? totals.get(process.id)?.[index] ?? 0 : 0;
  section('Processes', table([['process', process => process.label], ['host', process => process.host],
    ['command', process => process.command], ['recorded', describe], ['for', process => process.duration, time],
    ...(hasKind('cpu') ? [['CPU time', total('cpu', 0), time]] : []),
    ...(hasKind('heap') ? [['live', total('heap', 1), bytes]] : [])], [...processes.values()], hasKind('trace') ? 4 : 5));
}

showHeading();
if (hasKind('trace')) showCalls();
if (hasKind('cpu')) showCpu();
if (hasKind('heap')) showHeap();
if (processes.size > 1) showProcesses();
