// Sums of a kind's samples within a selection.
/* exported currentMetric, countMetric, rowAmounts, totalOf, sumsBy, showSamples */

const currentMetric = kind =>
  kind.metrics.find(metric => metric.name === state.metric) || kind.metrics[kind.main];

// The metric that counts the samples or blocks behind another.
function countMetric(kind, metric) {
  const field = metric.field.startsWith('live') ? 'liveCount' : 'count';
  const listed = kind.metrics.find(other => other.field === field && !other.state);
  return {field, state: metric.state, unit: 'count', title: listed ? listed.title : 'Samples'};
}

const showSamples = (count, metric) => `${showCount(count)} ${metric.title.toLowerCase()}`;

function amountsInTime(kind, selection, field) {
  const {row, slot, length, [field]: amounts} = kind.moments;
  const sums = new Float64Array(kind.rows.length), {firstSlot, endSlot} = selection;
  for (let i = 0; i < length; i++)
    if (slot[i] >= firstSlot && slot[i] < endSlot) sums[row[i]] += amounts[i];
  return sums;
}

// What each row has of a metric.
function rowAmounts(kind, selection, metric) {
  const key = selection.hasAllThreads && !selection.hasTimes ? '' : selection.key;
  return memo(kind.rows, `${key} ${metric.field} ${metric.state}`, () => {
    const {thread, state: rowStates, length} = kind.rows, wanted = selection.threads;
    const amounts = selection.hasTimes
      ? amountsInTime(kind, selection, metric.field) : kind.rows[metric.field].slice();
    for (let i = selection.hasAllThreads ? length : 0; i < length; i++)
      if (!wanted[thread[i]]) amounts[i] = 0;
    for (let i = 0; metric.state && i < length; i++)
      if (!rowStates || rowStates[i] !== metric.state) amounts[i] = 0;
    return amounts;
  });
}

const totalOf = amounts => memo(amounts, 'total', () => {
  let total = 0;
  for (let i = 0; i < amounts.length; i++) total += amounts[i];
  return total;
});

// Adds each amount to the sum at its key.
function sumsBy(keys, amounts, count) {
  const sums = new Float64Array(count);
  for (let i = 0; i < amounts.length; i++) sums[keys[i]] += amounts[i];
  return sums;
}
