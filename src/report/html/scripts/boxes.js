// The boxes of a flame graph. A box stands for some nodes of the tree, and its children are found
// only when it is wide enough to show them. Nothing here touches the document.
/* exported Downward, Upward, descend, layOut */

class Boxes {
  constructor(profile) {
    this.tree = profile.tree;
    this.sides = profile.sides;
    // A comparison's widths are both sides together, so what is new and what is gone both show.
    this.width = (amounts, at) => this.sides.length === 1 ? amounts[0][at]
      : amounts[0][at] * this.sides[0].scale + amounts[1][at] * this.sides[1].scale;
    this.totals = this.sides.map(side => side.weights.total);
  }

  outermost(shown) {
    const nodes = [], {function: ids, isOutermost, length} = this.tree;
    for (let node = 1; node < length; node++)
      if (ids[node] === shown.id && isOutermost[node] && this.width(this.totals, node))
        nodes.push(node);
    return nodes;
  }

  // Boxes by label, in the order of their names.
  group(nodes, sources) {
    const boxes = new Map(), labelOf = this.tree.label;
    for (let i = 0; i < nodes.length; i++) {
      let box = boxes.get(labelOf[nodes[i]]);
      if (!box) boxes.set(labelOf[nodes[i]], box = this.box(labelOf[nodes[i]]));
      this.add(box, nodes[i], sources ? sources[i] : nodes[i]);
    }
    return [...boxes.values()].sort((a, b) => labels[a.label].text < labels[b.label].text ? -1 : 1);
  }

  box(label) {
    return {label, width: 0, nodes: [], sources: []};
  }

  // The box's amount is that of its sources: for callers, the nodes whose callers they are.
  add(box, node, source) {
    box.nodes.push(node);
    box.sources.push(source);
    box.width += this.width(this.amounts, source);
  }

  rootOf(shown, nodes) {
    const root = this.box(labels.findIndex(label => label.function === shown));
    for (const node of nodes) this.add(root, node, node);
    return root;
  }

  // `measure` is "weights" or "counts".
  amountOf(box, side, measure) {
    const amounts = side[measure][this.part];
    return sum(box.sources, source => amounts[source]);
  }
}

// From callers to callees: from the root, or from one function.
class Downward extends Boxes {
  constructor(profile, shown) {
    super(profile);
    this.part = 'total';
    this.amounts = this.totals;
    this.root = this.rootOf(shown || functions[0], shown ? this.outermost(shown) : [0]);
  }

  childrenOf(box) {
    const {firstChild, nextSibling} = this.tree, nodes = [];
    for (const node of box.nodes)
      for (let child = firstChild[node]; child; child = nextSibling[child])
        if (this.width(this.totals, child)) nodes.push(child);
    return this.group(nodes);
  }
}

// From callees to callers: from the ends of all stacks, or from one function.
class Upward extends Boxes {
  constructor(profile, shown) {
    super(profile);
    this.part = shown ? 'total' : 'self';
    this.amounts = this.sides.map(side => side.weights[this.part]);
    const nodes = shown ? this.outermost(shown) : [];
    for (let node = 0; !shown && node < this.tree.length; node++)
      if (this.width(this.amounts, node)) nodes.push(node);
    this.root = this.rootOf(shown || functions[0], nodes);
    this.root.isAboveLeaves = !shown;
  }

  childrenOf(box) {
    const nodes = [], sources = [], {parent} = this.tree;
    for (let i = 0; i < box.nodes.length; i++) {
      const node = box.isAboveLeaves ? box.nodes[i] : parent[box.nodes[i]];
      if (!node) continue;
      nodes.push(node);
      sources.push(box.sources[i]);
    }
    return this.group(nodes, sources);
  }
}

function childrenOf(boxes, box) {
  if (!box.children) {
    box.children = boxes.childrenOf(box);
    for (const child of box.children) child.parent = box;
  }
  return box.children;
}

// The boxes along a path of labels, from the root, as far as the path exists.
function descend(boxes, path) {
  const found = [boxes.root];
  for (const label of path) {
    const next = childrenOf(boxes, found[found.length - 1]).find(child => child.label === label);
    if (!next) break;
    found.push(next);
  }
  return found;
}

// Places `top` and what lies below it, level by level, and leaves out the narrowest boxes until
// there are at most `most`. Returns them with their depth and their left edge.
function layOut(boxes, top, most) {
  for (let least = top.width / 500; ; least *= 1.6) {
    const placed = [{box: top, depth: 0, left: 0}];
    for (let i = 0; i < placed.length && placed.length <= most; i++) {
      let left = placed[i].left;
      for (const box of childrenOf(boxes, placed[i].box)) {
        if (box.width >= least) placed.push({box, depth: placed[i].depth + 1, left});
        left += box.width;
      }
    }
    if (placed.length <= most || least > top.width / 4) return placed;
  }
}
