// Latencies on a logarithmic axis, which all the rows of a table share.
/* exported latencyScale, histogram, latencyAxis */

const BINS_PER_DECADE = 6;

// In powers of ten of a nanosecond.
function latencyScale(kind, rows) {
  const low = Math.floor(Math.log10(
    kind.trace.edges.reduce((least, edge) => Math.min(least, edge.low || least), 1e6)));
  const high = Math.ceil(Math.log10(largest(rows, row => row.longest) + 1));
  return {low, high: Math.max(high, low + 2)};
}

function latencyAxis({low, high}, mostTicks) {
  const step = Math.ceil((high - low) / mostTicks), ticks = [];
  for (let power = low; power < high; power += step)
    ticks.push(make('span', {style: `left:${100 * (power - low) / (high - low)}%`},
      showTime(10 ** power).replace(/\.0+ /, ' ')));
  return make('div', {class: 'axis'}, ticks);
}

function histogram(buckets, {low, high}, height) {
  const counts = new Float64Array((high - low) * BINS_PER_DECADE);
  for (const bucket of buckets) {
    const bin = (Math.log10((bucket.low + bucket.high) / 2 || 1) - low) * BINS_PER_DECADE;
    counts[Math.min(Math.max(Math.floor(bin), 0), counts.length - 1)] += bucket.count;
  }
  const most = largest(counts), edge = bin => showTime(10 ** (low + bin / BINS_PER_DECADE));
  return svg('svg', {class: 'histogram', viewBox: `0 0 ${counts.length} ${height}`, height,
    preserveAspectRatio: 'none', role: 'img', 'aria-label': 'Latencies'},
  [...counts].map((count, bin) => {
    const size = 2 + (height - 2) * count / most;
    return count > 0 && svg('rect', {x: bin, y: height - size, width: 0.85, height: size},
      svg('title', {}, `${edge(bin)} to ${edge(bin + 1)}: ${plural(count, 'call')}`));
  }));
}
