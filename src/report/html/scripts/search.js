// How much of the samples a search matches, and the jumps from match to match.
/* exported Matches */

class Matches {
  constructor(profile) {
    const {tree} = profile, {total} = profile.current.weights;
    this.profile = profile;
    this.isMatch = Uint8Array.from(labels, label => matchesSearch(label.function.searchText));
    this.isUnder = new Uint8Array(tree.length);
    this.nodes = [];
    for (let node = 1; state.search && node < tree.length; node++) {
      const above = this.isUnder[tree.parent[node]];
      this.isUnder[node] = above || this.isMatch[tree.label[node]];
      if (this.isUnder[node] && !above && total[node]) this.nodes.push(node);
    }
    this.nodes.sort((a, b) => total[b] - total[a]);
  }

  // The amount of each node that lies in stacks with a match.
  matchedTotals(self) {
    const {parent, length} = this.profile.tree, matched = new Float64Array(length);
    for (let node = length - 1; node > 0; node--) {
      if (this.isUnder[node]) matched[node] += self[node];
      matched[parent[node]] += matched[node];
    }
    return matched;
  }

  // The shares of the view, which is a box or else the selection, and of the whole recording.
  summary(boxes, box) {
    const {tree, kind, metric, current} = this.profile, {self, total} = current.weights;
    const totals = tree.byFunction(current.weights).total;
    const count = functions.filter(shown => totals[shown.id] && matchesSearch(shown.searchText)).length;
    const matched = this.matchedTotals(self), sources = box ? box.sources : [0];
    const byItself = box && boxes.part === 'self';
    const part = sum(sources, node => byItself ? self[node] * this.isUnder[node] : matched[node]);
    const view = sum(sources, node => (byItself ? self : total)[node]);
    const all = tree.weigh(kind, new Part({}), metric);
    return make('span', {id: 'matches', role: 'status'},
      `${plural(count, 'function')}: ${showPercent(part, view)} of the view, ` +
      `${showPercent(this.matchedTotals(all.self)[0], all.total[0])} of the whole recording`);
  }

  // In an inverted graph, the way to a node starts at the end of its heaviest stack.
  pathTo(match, inverted) {
    const {tree} = this.profile, {self, total} = this.profile.current.weights;
    let node = match;
    for (let best = inverted && match; best; node = best || node) {
      best = 0;
      for (let child = tree.firstChild[node]; child; child = tree.nextSibling[child])
        if (total[child] > (best ? total[best] : self[node])) best = child;
    }
    const path = [];
    for (const end = inverted ? tree.parent[match] : 0; node !== end; node = tree.parent[node])
      path.push(tree.label[node]);
    return (inverted ? path : path.reverse()).join('.');
  }

  buttons() {
    const count = this.nodes.length, at = Number(state.match) || 0;
    const jump = number => {
      const node = this.nodes[number - 1], inverted = state.graph === 'inverted';
      go({match: number, graph: inverted ? 'inverted' : '', zoom: this.pathTo(node, inverted),
        function: this.profile.tree.function[node]});
    };
    return count > 0 && [
      make('button', {id: 'previous-match', 'aria-label': 'Previous match',
        onclick: () => jump(at > 1 && at <= count ? at - 1 : count)}, '‹'),
      make('button', {id: 'next-match', 'aria-label': 'Next match',
        onclick: () => jump(at > 0 && at < count ? at + 1 : 1)}, '›'),
      faint(at ? `place ${at} of ${showCount(count)}` : plural(count, 'place'))];
  }
}
