// A sortable table that shows its rows a screenful at a time.
/* exported table, searchBox, nameOf, shareCell, showStack */

const FIRST_ROWS = 40;

// The box outlives each drawing, so that typing in it is never interrupted.
const searchInput = make('input', {
  id: 'search', type: 'search', placeholder: 'Search  ( / )', 'aria-label': 'Search',
  oninput: () => go({search: searchInput.value, match: ''}, {replace: Boolean(state.search)}),
  onkeydown: event => {
    const button = document.getElementById(event.shiftKey ? 'previous-match' : 'next-match');
    if (event.key === 'Enter' && button) button.click();
  },
});

function searchBox() {
  if (searchInput.value !== (state.search || '')) searchInput.value = state.search || '';
  return searchInput;
}

const nameOf = (shown, changes = {function: shown.id}) =>
  link(changes, {class: shown.own ? 'own' : null, title: shown.name}, shown.shortName);

function shareCell(text, part, whole) {
  const width = whole ? Math.min(100 * part / whole, 100) : 0;
  return make('span', {class: 'share', style: `--share:${width.toFixed(1)}%`}, text);
}

// Innermost first.
function showStack(kind, leaf, {withFirstLine = true} = {}) {
  const frames = [];
  for (let node = leaf; node; node = kind.nodes.parent[node]) {
    const shown = functions[kind.nodes.function[node]];
    const line = node !== leaf || withFirstLine ? showLine(kind, node) : '';
    frames.push(make('li', {title: shown.name},
      make('span', {class: shown.own ? 'own' : null}, shown.shortName), ' ',
      faint(line || shown.library)));
  }
  return make('ol', {class: 'stack'}, frames);
}

// Gives at least the first `count` in order. Of numbers, a quick native sort tells which those are.
function sortRows(rows, column, descending, count) {
  const keys = rows.map(row => column.value(row)), sign = descending ? -1 : 1, keyed = [];
  const last = rows.length > count && typeof keys[0] === 'number'
    ? new Float64Array(keys).sort()[descending ? rows.length - count : count - 1] : undefined;
  keys.forEach((key, i) => (descending ? key < last : key > last) || keyed.push({row: rows[i], key}));
  keyed.sort((a, b) => a.key > b.key ? sign : a.key < b.key ? -sign : 0);
  return keyed.map(({row}) => row);
}

function tableCell(column, row) {
  const value = column.value(row), content = column.show ? column.show(value, row) : value;
  const title = column.isText && typeof content === 'string' ? content : null;
  return make('td', {class: column.isText ? `text ${column.size || ''}` : null, title}, content);
}

// A column has a `title` and the `value` of a row. It may have `show`, `isText` and `size`.
// A row is left out unless its `searchText` matches. Without `sortBy`, rows keep their order.
function table(id, columns, allRows, {sortBy, searchText, first = FIRST_ROWS} = {}) {
  const [sortKey, rowsKey] = [`${id}.sort`, `${id}.rows`];
  const order = state[sortKey] || `-${sortBy}`, descending = order.startsWith('-');
  const sorted = columns.find(column => column.title === order.replace(/^-/, ''));
  const rows = searchText && state.search
    ? allRows.filter(row => matchesSearch(searchText(row))) : allRows;
  if (!rows.length && state.search)
    return empty(`None of ${plural(allRows.length, 'row')} matches “${state.search}”. `,
      link({search: ''}, {}, 'Clear the search'));
  const count = Math.max(parseInt(state[rowsKey]) || 0, first);
  const headings = columns.map((column, index) => {
    const downNext = column === sorted ? !descending : !column.isText;
    return make('th', {
      class: column.isText ? 'text' : null,
      'aria-sort': column !== sorted ? null : descending ? 'descending' : 'ascending',
    }, make('button', {
      id: `${id}-column-${index}`, onclick: () => go({[sortKey]: (downNext ? '-' : '') + column.title}),
    }, column.title), column.axis);
  });
  const body = (sorted ? sortRows(rows, sorted, descending, count) : rows).slice(0, count)
    .map(row => make('tr', {}, columns.map(c => tableCell(c, row))));
  return make('div', {},
    make('div', {class: 'scroll'},
      make('table', {id}, make('thead', {}, make('tr', {}, headings)), make('tbody', {}, body))),
    rows.length > count && make('p', {}, faint(`${showCount(count)} of ${plural(rows.length, 'row')} `),
      make('button', {id: `${id}-more`, onclick: () => go({[rowsKey]: count * 4})}, 'Show more')));
}
