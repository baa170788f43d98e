// Elements and figures. Names come from the target, so they only ever become text and attributes.
/* exported make, svg, refill, faint, empty, showTime, showCount, showAmount, showPercent,
   showChange, plural, sum, largest, groupBy, memo, showRanges, roundTicks */

function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith('on')) element.addEventListener(key.slice(2), value);
    else if (value !== undefined && value !== null) element.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

function make(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

// Replaces the children. One that is to stay is not touched, so the browser need not lay it out anew.
function refill(parent, ...children) {
  const wanted = children.flat(Infinity).filter(Boolean);
  for (const child of [...parent.children]) if (!wanted.includes(child)) child.remove();
  wanted.forEach((child, i) => {
    if (parent.children[i] !== child) parent.insertBefore(child, parent.children[i] || null);
  });
}

const faint = (...children) => make('span', {class: 'faint'}, children);
const empty = (...children) => make('p', {class: 'empty'}, children);

function scaled(units, step) {
  return value => {
    let unit = 0;
    for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
    const decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    return `${value.toFixed(decimals)} ${units[unit]}`;
  };
}

const showTime = scaled(['ns', 'µs', 'ms', 's'], 1000);
const showBytes = scaled(['B', 'KiB', 'MiB', 'GiB', 'TiB'], 1024);
const countFormat = new Intl.NumberFormat('en-US', {maximumFractionDigits: 1});
const showCount = value => countFormat.format(value);
const showAmount = (value, unit) =>
  ({count: showCount, nanoseconds: showTime, bytes: showBytes})[unit](value);
const showPercent = (part, whole) => `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;
const showChange = (change, unit) => (change < 0 ? '−' : '+') + showAmount(Math.abs(change), unit);
const plural = (count, one, many = `${one}s`) => `${showCount(count)} ${count === 1 ? one : many}`;

const sum = (items, value = item => item) => items.reduce((all, item) => all + value(item), 0);
const largest = (items, value = item => item) =>
  items.reduce((most, item) => Math.max(most, value(item)), 0);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const memos = new WeakMap();

// Keeps the latest few results with their owner, since most clicks change only part of a view.
function memo(owner, key, compute) {
  if (!memos.has(owner)) memos.set(owner, new Map());
  const results = memos.get(owner), result = results.has(key) ? results.get(key) : compute();
  results.delete(key);
  results.set(key, result);
  if (results.size > 16) results.delete(results.keys().next().value);
  return result;
}

// Such as "0-1,3-511".
function showRanges(numbers) {
  const runs = [];
  for (const number of [...new Set(numbers)].sort((a, b) => a - b)) {
    const run = runs[runs.length - 1];
    if (run && run.last === number - 1) run.last = number;
    else runs.push({first: number, last: number});
  }
  return runs.map(({first, last}) => first === last ? first : `${first}-${last}`).join(',');
}

// Up to `most` round numbers between two others.
function roundTicks(low, high, most) {
  const least = (high - low) / most, power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map(factor => factor * power).find(size => size >= least);
  const ticks = [];
  for (let i = Math.ceil(low / step); step > 0 && i * step <= high; i++) ticks.push(i * step);
  return ticks;
}
