// The strip of activity over time, and the controls that choose a part of the recording.
/* exported strip, selectionBar, timeAxis */

const LANE_HEIGHT = 18, MOST_NAMED_PROCESSES = 10, MOST_NAMED_THREADS = 5, DENSE_HEIGHT = 110;

function timeAxis(from, to) {
  return make('div', {class: 'axis'}, roundTicks(from, to - (to - from) / 20, innerWidth < 700 ? 4 : 10)
    .map(tick => make('span', {style: `left:${100 * (tick - from) / (to - from)}%`},
      `${Number(tick.toPrecision(10))} s`)));
}

// A lane has a `label`, its `threads`, and the `changes` to the view that pick it.
function laneBlock(kind, key, lanes, selection) {
  const isDense = lanes.length > MOST_NAMED_PROCESSES;
  const canvas = memo(kind.processes, `${key} ${state.metric}`, () => {
    const laneOf = new Int32Array(recording.threads.length).fill(-1);
    lanes.forEach(({threads}, lane) => threads.forEach(thread => { laneOf[thread.index] = lane; }));
    return paintLanes(activityOf(kind, laneOf, lanes.length), isDense ? 1 : LANE_HEIGHT);
  });
  const height = isDense ? DENSE_HEIGHT : lanes.length * LANE_HEIGHT;
  const isOut = lane => !lane.threads.some(thread => selection.has(thread));
  const names = isDense
    ? [lanes[0], {label: `${showCount(lanes.length)} processes`}, lanes[lanes.length - 1]] : lanes;
  const laneAt = event =>
    lanes[Math.min(Math.floor(event.offsetY / height * lanes.length), lanes.length - 1)];
  canvas.className = isDense ? 'dense' : '';
  canvas.style.height = `${height}px`;
  canvas.laneAt = laneAt;
  canvas.onmousemove = event => { canvas.title = (laneAt(event) || {label: ''}).label; };
  return {canvas, names: make('div', {class: 'names', style: `height:${height}px`}, names.map(lane =>
    lane.changes ? link(lane.changes, {class: isOut(lane) ? 'out' : null, title: lane.label}, lane.label)
      : faint(lane.label)))};
}

function threadLanes(kind, process, selection) {
  const threads = memo(process, 'busiest', () => {
    const measures = measuresByThread(kind, new Part({}));
    const {amounts} = measures.find(({title}) => title === 'running') || measures.find(({isMain}) => isMain);
    return [...process.threads].sort((a, b) => amounts[b.index] - amounts[a.index]);
  });
  const named = threads.filter((thread, i) => i < MOST_NAMED_THREADS ||
    (selection.thread === String(thread.tid)));
  const others = threads.filter(thread => !named.includes(thread));
  return [...named.map(thread => ({label: thread.label, threads: [thread], changes: pickThread(thread)})),
    ...(others.length ? [{label: plural(others.length, 'other thread'), threads: others}] : [])];
}

function laneBlocks(kind, selection) {
  const chosen = kind.processes.filter(process => selection.processes.has(process));
  const lanes = memo(kind, 'lanes', () => kind.processes.map(process =>
    ({label: process.label, threads: process.threads, changes: pickProcess(process)})));
  const blocks = lanes.length > 1 ? [laneBlock(kind, 'processes', lanes, selection)] : [];
  if (chosen.length === 1 && chosen[0].threads.length)
    blocks.push(laneBlock(kind, `${chosen[0].label} ${selection.thread}`,
      threadLanes(kind, chosen[0], selection), selection));
  return blocks;
}

const timeChanges = (first, end) => ({
  from: first > 0 ? secondsAt(first) : '', to: end < recording.slotCount ? secondsAt(end) : ''});

function placeWindow(element, first, end) {
  element.style.left = `${100 * first / recording.slotCount}%`;
  element.style.width = `${100 * (end - first) / recording.slotCount}%`;
  element.hidden = first === 0 && end === recording.slotCount;
}

// A drag selects a stretch of time, and a click picks the lane.
function startDrag(down, lanes, marker) {
  const {left, width} = lanes.getBoundingClientRect(), lane = down.target.laneAt && down.target.laneAt(down);
  const slotAtX = x => Math.round(Math.min(Math.max((x - left) / width, 0), 1) * recording.slotCount);
  const span = event => {
    const first = Math.min(slotAtX(down.clientX), slotAtX(event.clientX), recording.slotCount - 1);
    return [first, Math.max(slotAtX(down.clientX), slotAtX(event.clientX), first + 1)];
  };
  lanes.setPointerCapture(down.pointerId);
  lanes.onpointermove = event => placeWindow(marker, ...span(event));
  lanes.onpointercancel = () => draw();
  lanes.onpointerup = event => {
    if (Math.abs(event.clientX - down.clientX) > 3) go(timeChanges(...span(event)));
    else go(lane && lane.changes ? lane.changes : {});
  };
}

// Arrows move the stretch, and with Shift they move only its end.
function moveByKey(event, {firstSlot, endSlot, hasTimes}) {
  const {slotCount} = recording, size = Math.ceil(slotCount / 20);
  const step = {ArrowLeft: -size, ArrowRight: size}[event.key];
  if (!step || event.altKey) return;
  event.preventDefault();
  const shift = Math.min(Math.max(step, -firstSlot), slotCount - endSlot);
  if (event.shiftKey) go(timeChanges(firstSlot, Math.max(endSlot + step, firstSlot + 1)));
  else go(hasTimes ? timeChanges(firstSlot + shift, endSlot + shift) : timeChanges(0, size));
}

function strip(kind) {
  if (kind.groups) return null;
  if (!kind.hasTimes)
    return make('p', {id: 'strip'}, faint('There is no strip of activity, because ', kind.trace
      ? 'the calls were traced without --timeline.' : 'this recording’s samples have no times.'));
  const selection = currentSelection(), base = baseSelection(), blocks = laneBlocks(kind, selection);
  const marker = make('div', {class: 'window'}), baseMarker = base && make('div', {class: 'window base'});
  placeWindow(marker, selection.firstSlot, selection.endSlot);
  if (base) placeWindow(baseMarker, base.firstSlot, base.endSlot);
  const lanes = make('div', {id: 'lanes', tabindex: 0, role: 'group',
    'aria-label': 'Activity over time. Drag, or use the arrow keys, to select a stretch.',
    onpointerdown: event => event.button === 0 && startDrag(event, lanes, marker),
    onkeydown: event => moveByKey(event, selection),
  }, blocks.map(block => block.canvas), baseMarker, marker);
  const shownStates = kind.metrics.filter(metric => metric.state);
  return make('div', {id: 'strip'}, make('div', {}, blocks.map(block => block.names)), lanes,
    faint(kind.trace ? 'Time in calls' : currentMetric(kind).title),
    timeAxis(0, Number(secondsAt(recording.slotCount))),
    shownStates.length > 0 && legend(Object.fromEntries(
      shownStates.map(metric => [states[metric.state], metric.title]))));
}

// `options` are pairs of a label and the changes that it makes; the first clears the choice.
function picker(id, label, options) {
  const select = make('select', {id, 'aria-label': label,
    onchange: () => go(options[select.selectedIndex].changes)},
  options.map(option => make('option', {}, option.label)));
  select.refresh = () => {
    select.selectedIndex = options.findIndex(({changes}) => Object.entries(changes)
      .every(([key, value]) => (id === 'process' && key === 'thread') || (state[key] || '') === value));
    return select;
  };
  return select;
}

function threadOptions(processes) {
  const threads = processes.flatMap(process => process.threads);
  const options = processes.length === 1
    ? threads.map(thread => ({label: thread.label, changes: {thread: String(thread.tid)}}))
    : [...groupBy(threads.filter(thread => thread.name), thread => thread.name)].map(([name, same]) =>
      ({label: `${name} (${plural(same.length, 'thread')})`, changes: {thread: name}}));
  return [{label: 'All threads', changes: {thread: ''}}, ...options];
}

function timeInput(key, slot) {
  return make('label', {}, `${key} `, make('input', {id: key, type: 'number', min: 0,
    max: secondsAt(recording.slotCount), step: secondsAt(1), value: secondsAt(slot),
    onchange: event => go({[key]: event.target.value})}), ' s');
}

// The lists may have thousands of entries, so they are kept from one drawing to the next.
function selectionBar(kind) {
  const selection = currentSelection(), base = baseSelection();
  const chosen = kind.processes.filter(process => selection.processes.has(process));
  const processes = memo(kind, 'picker', () => picker('process', 'Process', [
    {label: `All ${showCount(kind.processes.length)} processes`,
      changes: {rank: '', pid: '', host: '', thread: ''}},
    ...kind.processes.map(process => ({label: process.label, changes: pickProcess(process)}))]));
  const threads = memo(processes, [selection.rank, selection.pid, selection.host].join(' '),
    () => picker('thread', 'Thread', threadOptions(chosen)));
  return [
    kind.processes.length > 1 && processes.refresh(), threads.refresh(),
    kind.hasTimes && [timeInput('from', selection.firstSlot), timeInput('to', selection.endSlot)],
    selection.key && make('button', {id: 'everything', onclick: () => go(NO_SELECTION)}, 'Show everything'),
    make('button', {id: 'compare', 'aria-pressed': Boolean(base),
      onclick: () => go({base: base ? '' : selection.key || 'all'})},
    base ? 'Stop comparing' : 'Compare with…'),
    base && faint(base.key === selection.key
      ? `Kept ${base} as “before”. Now select something else.` : `“Before” is ${base}.`)];
}
