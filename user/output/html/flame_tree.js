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
  // The self weight of this tree's box `item` goes to the last box that holds the item. Boxes are in
  // the order of `ranks`, or with `sizes` the largest first.
  regroup(items, { next, labelOf, ranks, sizes }) {
    const [labels, depths, pending] = [[], [], [[this.labels[0], 0, items]]];
    const homes = new Int32Array(this.size);
    while (pending.length) {
      const [label, depth, members] = pending.pop();
      const [below, groups] = [[], []];
      for (const item of members) {
        homes[item] = labels.length;
        next(item, below);
      }
      labels.push(label);
      depths.push(depth);
      below.sort((a, b) => ranks[labelOf(b)] - ranks[labelOf(a)]);
      for (const item of below) {
        if (groups.at(-1)?.[0] !== labelOf(item)) groups.push([labelOf(item), depth + 1, [], 0]);
        groups.at(-1)[2].push(item);
        groups.at(-1)[3] += sizes?.[item] ?? 0;
      }
      for (const group of groups.sort((a, b) => a[3] - b[3])) pending.push(group);
    }
    return Object.assign(new FlameTree(labels, depths), { homes });
  }

  // Callers first. What a hidden box calls moves up to its caller.
  topDown({ isHidden, labelOf, ranks }) {
    const next = (box, below) => {
      for (let at = box + 1; at < this.ends[box];) {
        if (!isHidden(at)) below.push(at);
        at = isHidden(at) ? at + 1 : this.ends[at];
      }
    };
    return this.regroup([0], { next, labelOf, ranks });
  }

  // The boxes in which weight is spent first, and their callers below them.
  bottomUp({ isHidden, labelOf, ranks }, sizes) {
    const owners = [...sizes.keys()].filter((box) => box && sizes[box]);
    const reached = new Int32Array(this.size); // by owner: the caller that it has got to
    const next = (owner, below) => {
      let caller = reached[owner] ? this.parents[reached[owner]] : owner;
      while (caller && isHidden(caller)) caller = this.parents[caller];
      reached[owner] = caller;
      if (caller) below.push(owner);
    };
    return this.regroup(owners, {
      next,
      labelOf: (owner) => labelOf(reached[owner]),
      ranks,
      sizes,
    });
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

  // The outermost matches are those whose weights add up.
  search(matchingLabels) {
    const [all, outermost] = [[], []];
    this.holdsMatch = new Uint8Array(this.size);
    for (let box = 1; box < this.size; box++) {
      if (!this.widths[box] || !matchingLabels[this.labels[box]]) continue;
      if (!outermost.length || box >= this.ends[outermost.at(-1)]) outermost.push(box);
      all.push(box);
      this.holdsMatch[box] = 1;
    }
    this.upwards((parent, box) => (this.holdsMatch[parent] |= this.holdsMatch[box]));
    return { all, outermost };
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
