// The view lives in the URL's fragment and nowhere else, so links, Back and reload all work.
/* exported state, readState, go, link, choice */

let state = {};

function readState(values = location.hash.slice(1)) {
  state = Object.fromEntries(new URLSearchParams(values));
}

function fragmentWith(changes) {
  const entries = Object.entries({...state, ...changes}).filter(([, value]) => value || value === 0);
  return `#${new URLSearchParams(entries)}`;
}

// An empty value removes its key. Typing replaces the present entry of the history.
function go(changes, {replace = false} = {}) {
  history[replace ? 'replaceState' : 'pushState'](null, '', fragmentWith(changes));
  draw();
}

function link(changes, attributes, ...children) {
  const onclick = event => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  return make('a', {href: fragmentWith(changes), onclick, ...attributes}, children);
}

// A row of buttons, of which one is pressed. `options` maps values to their labels.
function choice(key, label, options, current, alsoChange = {}) {
  return make('div', {class: 'choice', role: 'group', 'aria-label': label},
    Object.entries(options).map(([value, text]) => make('button', {
      id: `${key}-${value}`,
      'aria-pressed': value === current,
      onclick: () => go({...alsoChange, [key]: value}),
    }, text)));
}
