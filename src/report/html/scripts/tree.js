// The call tree that the graphs and tables show. Node 0 is the root, and parents come first.
/* exported treeOf, labels, showLine, isState, totalsOf */

// A label is what one box stands for: a function, and for Python also its line.
const labels = functions.map(shown => ({function: shown, text: shown.shortName}));
const lineLabels = new Map();

function showLine(kind, node) {
  const path = kind.files[kind.nodes.file[node]], line = kind.nodes.line[node];
  return line ? `${path.slice(path.lastIndexOf('/') + 1)}:${line}` : '';
}

// Lines move between builds, so a difference leaves them out.
function labelOfNode(kind, node) {
  const shown = functions[kind.nodes.function[node]], line = kind.nodes.line[node];
  if (shown.language !== 'python' || !line || earlier) return shown.id;
  const key = line * functions.length + shown.id;
  if (!lineLabels.has(key)) {
    lineLabels.set(key, labels.length);
    labels.push({function: shown, text: `${shown.shortName} (${showLine(kind, node)})`});
  }
  return lineLabels.get(key);
}

// All labels are made now, so that their numbers in a URL do not depend on what was viewed before.
for (const kind of [...(earlier ? earlier.kinds : []), ...recording.kinds])
  kind.nodes.label = kind.nodes.function.map((_, node) => labelOfNode(kind, node));

const missingLabels = Object.fromEntries(['python', 'native'].map(language => {
  const name = `[no ${language === 'python' ? 'Python' : language} frames]`;
  const shown = {id: functions.length, name, shortName: name, library: '', language: 'none',
    searchText: name.toLowerCase()};
  functions.push(shown);
  return [language, labels.push({function: shown, text: name}) - 1];
}));

// By function. Loops over all nodes ask this, and an array answers far sooner than the objects.
const isState = Uint8Array.from(functions, shown => shown.language === 'state');

function totalsOf(self, parent) {
  const total = self.slice();
  for (let node = total.length - 1; node > 0; node--) total[parent[node]] += total[node];
  return total;
}

function isShown({language}, frames) {
  if (frames === 'all' || language === 'state' || language === 'none') return true;
  return (language === 'python') === (frames === 'python');
}

class Tree {
  // `frames` is "all", "python" or "native". Two kinds are the two sides of a difference.
  constructor(kinds, frames) {
    const most = sum(kinds, kind => kind.nodes.length) + 2;
    for (const name of ['parent', 'label', 'function', 'firstChild', 'nextSibling'])
      this[name] = new Int32Array(most);
    this.length = 1;
    this.children = new Map();
    this.nodesOfRows = new Map(kinds.map(kind => [kind, this.add(kind, frames)]));
    this.children = null;
    this.findOutermost();
  }

  child(parent, label) {
    const key = parent * labels.length + label;
    let node = this.children.get(key);
    if (node) return node;
    this.children.set(key, node = this.length++);
    this.parent[node] = parent;
    this.label[node] = label;
    this.function[node] = labels[label].function.id;
    this.nextSibling[node] = this.firstChild[parent];
    this.firstChild[parent] = node;
    return node;
  }

  add(kind, frames) {
    const {parent, label, length} = kind.nodes, mine = new Int32Array(length);
    const orMissing = node => node || frames === 'all' ? node : this.child(0, missingLabels[frames]);
    for (let i = 1; i < length; i++) {
      const shown = labels[label[i]].function, above = mine[parent[i]];
      if (!isShown(shown, frames)) mine[i] = above;
      else mine[i] = this.child(shown.language === 'state' ? orMissing(above) : above, label[i]);
    }
    return kind.rows.node.map(node => orMissing(mine[node]));
  }

  // Of a recursion, only the outermost call counts toward the function's total.
  findOutermost() {
    const open = new Int32Array(functions.length);
    this.isOutermost = new Uint8Array(this.length);
    for (let node = this.firstChild[0]; node;) {
      this.isOutermost[node] = open[this.function[node]]++ === 0;
      let next = this.firstChild[node];
      for (; node && !next; node = this.parent[node]) {
        open[this.function[node]]--;
        next = this.nextSibling[node];
      }
      node = next;
    }
  }

  // Each node's own amount and its total.
  weigh(kind, selection, metric) {
    const amounts = rowAmounts(kind, selection, metric);
    return memo(amounts, this, () => {
      const self = sumsBy(this.nodesOfRows.get(kind), amounts, this.length);
      return {self, total: totalsOf(self, this.parent)};
    });
  }

  // The same by function. Time in a state, such as waiting, is that of the function that waits.
  byFunction(weights) {
    return memo(weights, 'functions', () => {
      const self = new Float64Array(functions.length), total = self.slice();
      const {function: ids, parent, isOutermost, length} = this, {self: own, total: all} = weights;
      for (let node = 1; node < length; node++) {
        const id = ids[node];
        self[isState[id] ? ids[parent[node]] : id] += own[node];
        if (isOutermost[node]) total[id] += all[node];
      }
      return {self, total};
    });
  }
}

const treeOf = (kinds, frames) =>
  memo(kinds[kinds.length - 1], `tree ${frames}`, () => new Tree(kinds, frames));
