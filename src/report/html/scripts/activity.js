// The lanes of the strip: how much each process or thread did in each slot of time.
/* exported activityOf, paintLanes */

// Returns amounts by lane, slot and state. `laneOf` has each thread's lane, or -1.
function activityOf(kind, laneOf, laneCount) {
  const {slotCount, slot: slotLength} = recording, {moments} = kind.trace || kind;
  const stateCount = kind.rows && kind.rows.state ? states.length : 1;
  const amounts = new Float32Array(laneCount * slotCount * stateCount);
  if (kind.trace) {
    for (let i = 0; i < moments.length; i++) {
      const lane = laneOf[kind.trace.calls[moments.row[i]].thread.index];
      const slots = Math.ceil(moments.longest[i] / slotLength) || 1, first = moments.slot[i];
      for (let slot = first; lane >= 0 && slot < Math.min(first + slots, slotCount); slot++)
        amounts[lane * slotCount + slot] += moments.self[i] / slots;
    }
    return {amounts, stateCount, laneCount};
  }
  const metric = currentMetric(kind), values = moments[metric.field], {thread, state: stateOf} = kind.rows;
  for (let i = 0; i < moments.length; i++) {
    const row = moments.row[i], lane = laneOf[thread[row]], rowState = stateOf ? stateOf[row] : 0;
    if (lane >= 0 && (!metric.state || metric.state === rowState))
      amounts[(lane * slotCount + moments.slot[i]) * stateCount + rowState] += values[i];
  }
  return {amounts, stateCount, laneCount};
}

// As red, green and blue, in the order of the states.
function stateColours() {
  const style = getComputedStyle(document.documentElement);
  return states.map(name => style.getPropertyValue(`--${name || 'activity'}`).trim()
    .match(/[0-9a-f]{2}/g).map(digits => parseInt(digits, 16)));
}

// A few spikes are cut off, so that they do not flatten all the rest.
function fullScale(totals) {
  const sorted = totals.filter(Boolean).sort();
  return sorted[Math.floor(sorted.length * 0.95)] || 1;
}

// Tall lanes get bars, stacked by state. Lanes of one pixel are shaded instead.
function paintLanes({amounts, stateCount, laneCount}, height) {
  const {slotCount} = recording, colours = stateColours();
  const canvas = make('canvas', {width: slotCount, height: laneCount * height});
  const image = new ImageData(slotCount, laneCount * height), pixels = image.data;
  const totals = new Float32Array(laneCount * slotCount);
  for (let i = 0; i < amounts.length; i++) totals[Math.floor(i / stateCount)] += amounts[i];
  const most = fullScale(totals), bar = Math.max(height - 2, 1);
  for (let cell = 0; cell < totals.length; cell++) {
    const lane = Math.floor(cell / slotCount), size = Math.ceil(bar * Math.min(totals[cell] / most, 1));
    for (let y = 0, index = 0, below = amounts[cell * stateCount]; y < size; y++) {
      while (below < totals[cell] * (y + 0.5) / size && index + 1 < stateCount)
        below += amounts[cell * stateCount + ++index];
      const at = 4 * (((lane + 1) * height - 1 - y) * slotCount + cell % slotCount);
      [pixels[at], pixels[at + 1], pixels[at + 2]] = colours[index];
      pixels[at + 3] = height > 1 ? 255 : 30 + 225 * totals[cell] / most;
    }
  }
  canvas.getContext('2d').putImageData(image, 0, 0);
  return canvas;
}
