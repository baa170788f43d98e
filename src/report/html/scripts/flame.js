// Draws a flame graph, and takes its clicks and keys.
/* exported flameGraph */

const ROW_HEIGHT = 19, MOST_BOXES = 700;

const zoomPath = key => (state[key] || '').split('.').filter(Boolean).map(Number);

function pathTo(box) {
  const path = [];
  for (; box.parent; box = box.parent) path.unshift(box.label);
  return path.join('.');
}

const scaledAmounts = (profile, boxes, box) =>
  profile.sides.map(side => boxes.amountOf(box, side, 'weights') * side.scale);

function describeBox(profile, boxes, box) {
  const amounts = scaledAmounts(profile, boxes, box);
  const counts = profile.sides.map(side => boxes.amountOf(box, side, 'counts'));
  if (!profile.isComparison)
    return `${showPercent(amounts[0], profile.whole)}, ` +
      (profile.metric.unit === 'count' ? '' : `${profile.show(amounts[0])}, `) +
      showSamples(counts[0], profile.countMetric);
  return `${profile.show(amounts[0])} to ${profile.show(amounts[1])} ` +
    `(${showChange(amounts[1] - amounts[0], profile.metric.unit)}` +
    `${profile.isReal(amounts) ? '' : ', within noise'}), from ${showCount(counts[0])} and ` +
    showSamples(counts[1], profile.countMetric);
}

// The box that an arrow key leads to, if there is one.
function neighbour(placed, from, key) {
  const row = placed.filter(item => item.depth === from.depth);
  if (key === 'ArrowLeft' || key === 'ArrowRight')
    return row[row.indexOf(from) + (key === 'ArrowLeft' ? -1 : 1)];
  if (key === 'ArrowUp') return placed.find(item => item.depth === from.depth - 1 &&
    (item.isAbove || item.box === from.box.parent));
  return placed.filter(item => item.box.parent === from.box)
    .sort((a, b) => b.box.width - a.box.width)[0];
}

// Of the callers of a zoomed box, only the root and the nearest few take up room.
function placeAll(boxes, chain) {
  const top = chain[chain.length - 1], callers = chain.slice(0, -1);
  const most = state.graph === 'around' ? MOST_BOXES / 2 : MOST_BOXES; // that view has two graphs
  const above = callers.length > 6 ? [callers[0], ...callers.slice(-5)] : callers;
  return [
    ...above.map((box, depth) => ({box, depth, left: 0, width: 1, isAbove: true})),
    ...layOut(boxes, top, most).map(({box, depth, left}) => ({
      box, depth: depth + above.length, left: left / top.width, width: box.width / top.width})),
  ];
}

function boxElement(profile, boxes, item, isMatch) {
  const {function: shown, text} = labels[item.box.label], element = document.createElement('div');
  item.colour = profile.isComparison
    ? colourOfChange(profile, scaledAmounts(profile, boxes, item.box)) : colourOf(shown);
  const search = !state.search ? '' : isMatch[item.box.label] ? ' match' : ' other';
  element.className = `box tint-${item.colour}${item.isAbove ? ' above' : ''}${search}`;
  element.style.cssText =
    `top:${item.depth * ROW_HEIGHT}px;left:${100 * item.left}%;width:${100 * item.width}%`;
  element.tabIndex = -1;
  element.setAttribute('role', 'button');
  if (item.width > 0.015) element.textContent = text;
  return element;
}

// `zoomKey` names its zoom in the URL. Returns the element, and the colours that it used.
function flameGraph(profile, boxes, zoomKey, {isMatch}) {
  const chain = descend(boxes, zoomPath(zoomKey)), placed = placeAll(boxes, chain);
  const rows = largest(placed, item => item.depth) + 1, items = new Map();
  for (const item of placed)
    items.set(item.element = boxElement(profile, boxes, item, isMatch), item);
  const top = placed.find(item => !item.isAbove).element;
  Object.assign(top, {id: `${zoomKey}-top`, tabIndex: 0});

  function describe({target}) {
    if (!items.has(target)) return;
    const {box} = items.get(target), {function: shown, text} = labels[box.label];
    const figures = describeBox(profile, boxes, box);
    target.title = [shown.name, shown.library, figures].filter(Boolean).join('\n');
    document.getElementById('pointed').replaceChildren(make('b', {}, text), ' ',
      faint(shown.library), ` ${figures}`);
  }
  function zoom({target}) {
    if (!items.has(target)) return;
    const {box} = items.get(target), chosen = labels[box.label].function;
    const keepsFunction = state.graph === 'around';
    go({[zoomKey]: pathTo(box), ...(keepsFunction ? {} : {function: box.parent ? chosen.id : ''})});
    document.getElementById(top.id).focus();
  }
  function onkeydown(event) {
    const item = items.get(event.target), isArrow = event.key.startsWith('Arrow');
    if (!item || event.altKey || !(isArrow || event.key === 'Enter' || event.key === ' ')) return;
    event.preventDefault();
    const next = isArrow && neighbour(placed, item, event.key);
    if (next) next.element.focus();
    else if (!isArrow) zoom(event);
  }
  const element = make('div', {
    class: 'flame', id: `${zoomKey}-graph`, role: 'group', style: `height:${rows * ROW_HEIGHT}px`,
    'aria-label': 'Flame graph: arrow keys move, Enter zooms in, Escape zooms out',
    onclick: zoom, onkeydown, onmouseover: describe, onfocusin: describe,
  }, [...items.keys()]);
  return {element, colours: placed.map(item => item.colour), chain};
}
