// The boxes of a flame graph, as indexes into flat arrays in depth-first order. A box too narrow to
// see is skipped with all below it, so drawing costs by pixels and not by stacks.

const NARROWEST_BOX = 1.5;

class FlameTree {
  constructor(labels, depths) {
    Object.assign(this, { labels, depths, size: depths.length });
    this.parents = new Int32Array(this.size);
    this.ends = new Int32Array(this.size); // the first box after its descendants
    const open = [];
    depths.forEach((depth, box) => {
      open[depth] = box;
      this.parents[box] = depth ? open[depth - 1] : -1;
      this.ends[box] = box + 1;
    });
    this.upwards(
      (parent, box) => (this.ends[parent] = Math.max(this.ends[parent], this.ends[box])),
    );
  }

  upwards(visit) {
    for (let box = this.size - 1; box > 0; box--) visit(this.parents[box], box);
  }

  children(box) {
    const found = [];
    for (let child = box + 1; child < this.ends[box]; child = this.ends[child]) found.push(child);
    return found;
  }

  // The labels from the root down to the box, and the way back: the deepest such box that is here.
  pathTo(box) {
    return box ? [...this.pathTo(this.parents[box]), this.labels[box]] : [];
  }

  boxAt(path) {
    const step = (box, label) => this.children(box).find((at) => this.labels[at] === label) ?? box;
    return path.reduce(step, 0);
  }

  // A tree whose root holds `items`. `next` gives the items below one, and `labelOf` their names.
  // The self weight of this tree's box `homeOf(item)` goes to the box that holds the item.
  regroup(items, { next, labelOf, homeOf, ranks }) {
    const [labels, depths, pending] = [[], [], [[this.labels[0], 0, items]]];
    const homes = new Int32Array(this.size);
    while (pending.length) {
      const [label, depth, members] = pending.pop();
      const below = [];
      for (const item of members) {
        homes[homeOf(item)] = labels.length;
        next(item, below);
      }
      labels.push(label);
      depths.push(depth);
      if (below.length > 1) below.sort((a, b) => ranks[labelOf(b)] - ranks[labelOf(a)]);
      for (let from = 0, to = 1; from < below.length; to++) {
        if (to < below.length && labelOf(below[to]) === labelOf(below[from])) continue;
        pending.push([labelOf(below[from]), depth + 1, below.slice(from, (from = to))]);
      }
    }
    return Object.assign(new FlameTree(labels, depths), { homes });
  }

  // Callers first. What a hidden box calls moves up to its caller.
  topDown(isHidden, ranks) {
    const labelOf = (box) => this.labels[box];
    const next = (box, below) => {
      for (let at = box + 1; at < this.ends[box];) {
        if (isHidden(labelOf(at))) at++;
        else at = this.ends[below[below.push(at) - 1]];
      }
    };
    return this.regroup([0], { next, labelOf, homeOf: (box) => box, ranks });
  }

  // The boxes in which weight is spent first, and their callers below them.
  bottomUp(isHidden, ranks, hasWeight) {
    const owners = [];
    for (let box = 1; box < this.size; box++) if (hasWeight(box)) owners.push(box);
    const reached = new Int32Array(this.size); // by owner: the caller that it has got to
    const labelOf = (owner) => this.labels[reached[owner]];
    const next = (owner, below) => {
      let caller = reached[owner] ? this.parents[reached[owner]] : owner;
      while (caller && isHidden(this.labels[caller])) caller = this.parents[caller];
      reached[owner] = caller;
      if (caller) below.push(owner);
    };
    return this.regroup(owners, { next, labelOf, homeOf: (owner) => owner, ranks });
  }

  // Self weights, by the boxes of the tree that this one was regrouped from, become its own.
  add(weights) {
    const selves = new Float64Array(this.size);
    for (let box = 0; box < weights.length; box++) selves[this.homes[box]] += weights[box];
    const totals = selves.slice();
    this.upwards((parent, box) => (totals[parent] += totals[box]));
    return { selves, totals };
  }

  // With `before`, a box is as wide as both sides together, so that code that has gone still shows.
  weigh(weights, before) {
    this.now = this.add(weights);
    this.before = before && this.add(before);
    const { totals } = this.now;
    this.widths = before ? totals.map((total, box) => total + this.before.totals[box]) : totals;
  }

  // Returns the outermost matches, so that their weights add up.
  search(matchingLabels) {
    const found = [];
    this.holdsMatch = new Uint8Array(this.size);
    for (let box = 0; box < this.size;) {
      const matches = this.widths[box] > 0 && matchingLabels[this.labels[box]];
      if (matches) found.push(box);
      this.holdsMatch[box] = matches;
      box = matches ? this.ends[box] : box + 1;
    }
    this.upwards((parent, box) => (this.holdsMatch[parent] |= this.holdsMatch[box]));
    return found;
  }

  // Rectangles {box, depth, x, width}. Neighbours too narrow to draw make one, with a `crowd` count.
  layOut(focus, width) {
    const rectangles = [];
    const scale = width / this.widths[focus];
    const lefts = { [this.depths[focus]]: 0 };
    let crowd = null;
    for (let box = this.parents[focus]; box >= 0; box = this.parents[box])
      rectangles.push({ box, depth: this.depths[box], x: 0, width, isCaller: true });
    for (let box = focus; box < this.ends[focus];) {
      const depth = this.depths[box];
      const x = lefts[depth];
      const span = this.widths[box] * scale;
      lefts[depth] += span;
      if (span >= NARROWEST_BOX) {
        rectangles.push({ box: box++, depth, x, width: span });
        lefts[depth + 1] = x;
        crowd = null;
        continue;
      }
      if (span > 0) {
        if (crowd?.depth !== depth || crowd.width >= NARROWEST_BOX)
          rectangles.push((crowd = { box, depth, x, width: 0, crowd: 0 }));
        if (this.widths[box] > this.widths[crowd.box]) crowd.box = box;
        crowd.holdsMatch ||= this.holdsMatch[box];
        crowd.width += span;
        crowd.crowd++;
      }
      box = this.ends[box];
    }
    return rectangles;
  }
}
