// The boxes of a flame graph. A box stands for some nodes of the tree, and its children are found
// only when it is wide enough to show them. Nothing here touches the document.
/* exported Downward, Upward, descend, layOut */

// By label, and all 0 between calls of `group`, for which they are quicker than a map.
const labelCounts = new Int32Array(labels.length), labelWidths = new Float64Array(labels.length);

// Returns the labels that it has met. The root, node 0, is left out.
function countByLabel(nodes, sources, labelOf, widths) {
  const met = [];
  for (let i = 0; i < nodes.length; i++) {
    if (!nodes[i]) continue;
    const label = labelOf[nodes[i]];
    if (!labelCounts[label]++) met.push(label);
    labelWidths[label] += widths[sources[i]];
  }
  return met;
}

// Each label's count must have become the place of its first node.
function sortByLabel(nodes, sources, labelOf, sortedNodes, sortedSources) {
  for (let i = 0; i < nodes.length; i++) {
    if (!nodes[i]) continue;
    const at = labelCounts[labelOf[nodes[i]]]++;
    sortedNodes[at] = nodes[i];
    sortedSources[at] = sources[i];
  }
}

function parentsOf(nodes, parent) {
  const parents = new Int32Array(nodes.length);
  for (let i = 0; i < nodes.length; i++) parents[i] = parent[nodes[i]];
  return parents;
}

class Boxes {
  constructor(profile) {
    this.tree = profile.tree;
    this.sides = profile.sides;
  }

  // A comparison's widths are both sides together, so what is new and what is gone both show.
  measure(part) {
    const [before, after] = this.sides, amounts = before.weights[part];
    this.part = part;
    this.widths = !after ? amounts
      : after.weights[part].map((amount, node) => amount * after.scale + amounts[node] * before.scale);
  }

  outermost(shown) {
    const nodes = [], {function: ids, isOutermost, length} = this.tree;
    for (let node = 1; node < length; node++)
      if (ids[node] === shown.id && isOutermost[node] && this.widths[node]) nodes.push(node);
    return nodes;
  }

  // Boxes by label, in the order of their names. A box's amount is that of its sources: for
  // callers, the nodes whose callers they are.
  group(nodes, sources) {
    const met = countByLabel(nodes, sources, this.tree.label, this.widths);
    const isSorted = labelCounts[met[0]] === nodes.length;
    const sortedNodes = isSorted ? nodes : new Int32Array(nodes.length);
    const sortedSources = isSorted ? sources : new Int32Array(nodes.length);
    let end = 0;
    const boxes = met.map(label => {
      const start = end;
      end += labelCounts[label];
      labelCounts[label] = start;
      return {label, width: labelWidths[label], nodes: sortedNodes.subarray(start, end),
        sources: sortedSources.subarray(start, end)};
    });
    if (!isSorted) sortByLabel(nodes, sources, this.tree.label, sortedNodes, sortedSources);
    for (const {label} of boxes) labelCounts[label] = labelWidths[label] = 0;
    return boxes.sort((a, b) => labels[a.label].text < labels[b.label].text ? -1 : 1);
  }

  rootOf(shown, list) {
    const nodes = new Int32Array(list);
    return {label: labels.findIndex(label => label.function === shown), nodes, sources: nodes,
      width: sum(nodes, node => this.widths[node])};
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
    this.measure('total');
    this.root = this.rootOf(shown || functions[0], shown ? this.outermost(shown) : [0]);
  }

  childrenOf(box) {
    const {firstChild, nextSibling} = this.tree, nodes = [];
    for (const node of box.nodes)
      for (let child = firstChild[node]; child; child = nextSibling[child])
        if (this.widths[child]) nodes.push(child);
    const children = new Int32Array(nodes);
    return this.group(children, children);
  }
}

// From callees to callers: from the ends of all stacks, or from one function.
class Upward extends Boxes {
  constructor(profile, shown) {
    super(profile);
    this.measure(shown ? 'total' : 'self');
    const nodes = shown ? this.outermost(shown) : [];
    for (let node = 0; !shown && node < this.tree.length; node++)
      if (this.widths[node]) nodes.push(node);
    this.root = this.rootOf(shown || functions[0], nodes);
    this.root.isAboveLeaves = !shown;
  }

  childrenOf(box) {
    const {parent} = this.tree;
    return this.group(box.isAboveLeaves ? box.nodes : parentsOf(box.nodes, parent), box.sources);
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
