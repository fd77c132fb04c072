// Draws a flame tree, and lets a mouse, a finger or the keyboard move about in it.

// A finger needs more room than a mouse.
const ROW_HEIGHT = matchMedia("(pointer: coarse)").matches ? 28 : 19;
const NARROWEST_TEXT = 26;
const FLAME_INK = "#1b2230";
const CROWD_COLOR = "#9aa5b866";

class FlameCanvas {
  // `owner` gives name(box), describe(box), fills(rectangle) and zoom(box).
  constructor(owner) {
    this.owner = owner;
    this.rectangles = [];
    this.canvas = element("canvas", {
      role: "application",
      tabindex: 0,
      "aria-label": "Flame graph. Arrow keys move, Enter zooms, Escape goes back.",
      pointerdown: (event) => (this.isTouched = event.pointerType === "touch"),
      pointermove: (event) => event.pointerType === "touch" || this.hover(event),
      pointerleave: (event) => event.pointerType === "touch" || this.tell(),
      click: (event) => this.click(event),
      keydown: (event) => this.press(event),
      blur: () => this.select(),
    });
    this.tooltip = element("div", { class: "tooltip", role: "status", hidden: "" });
    // A canvas has a largest size, so it covers only the rows in sight, and the sheet all of them.
    this.sheet = element("div", { class: "flame-sheet" }, this.canvas);
    const scroll = () => this.paintAll();
    this.scroller = element("div", { class: "flame-scroller", tabindex: -1, scroll }, this.sheet);
    this.node = element("div", {}, this.scroller, this.tooltip);
    const follow = () => this.tooltip.hidden || this.tellSelected();
    window.addEventListener("scroll", follow, { capture: true, passive: true });
  }

  show(tree, focus) {
    if (tree !== this.tree) this.selected = undefined;
    Object.assign(this, { tree, focus });
    this.draw();
    this.tellSelected();
  }

  rectangleAt({ offsetX, offsetY }) {
    const row = Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT);
    return this.rectangles.find(
      ({ depth, x, width }) => depth === row && offsetX >= x && offsetX < x + width,
    );
  }

  rectangleOf(box) {
    return this.rectangles.find((rectangle) => rectangle.box === box);
  }

  hover(event) {
    this.tell(this.rectangleAt(event), event.clientX + 12, event.clientY);
  }

  // A finger cannot hover, so its first tap only tells the figures.
  click(event) {
    const box = this.rectangleAt(event)?.box;
    if (this.isTouched && box !== this.selected) return this.select(box);
    this.selected = undefined;
    if (box !== undefined) this.owner.zoom(box);
  }

  press(event) {
    if (event.ctrlKey || event.altKey || event.metaKey) return;
    const from = this.rectangleOf(this.selected);
    const [parents, at] = [this.tree.parents, from ?? this.rectangleOf(this.focus)];
    const row = this.rectangles.filter(({ depth }) => depth === at?.depth);
    const moves = {
      ArrowLeft: () => row[row.indexOf(at) - 1],
      ArrowRight: () => row[row.indexOf(at) + 1],
      ArrowUp: () => this.rectangleOf(parents[at.box]),
      ArrowDown: () =>
        this.rectangles
          .filter(({ box }) => parents[box] === at.box)
          .sort((a, b) => b.width - a.width)[0],
    };
    if (!at || !(event.key in moves || event.key === "Enter" || event.key === " ")) return;
    event.preventDefault();
    if (!(event.key in moves)) this.owner.zoom(at.box);
    this.select(((from && moves[event.key]?.()) || at).box);
    this.reveal(this.selected);
  }

  select(box) {
    const was = this.selected;
    this.selected = box;
    if (box !== was) this.draw();
    this.tellSelected();
  }

  // Scrolls the graph, and then the page, no further than it takes to see the box and its callees.
  reveal(box) {
    const { scroller } = this;
    const top = this.tree.depths[box] * ROW_HEIGHT;
    const lowest = top + 4 * ROW_HEIGHT - scroller.clientHeight;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, lowest), top - ROW_HEIGHT);
    const y = this.sheet.getBoundingClientRect().top + top;
    const header = document.querySelector("header").getBoundingClientRect().bottom;
    window.scrollBy(0, Math.max(y + 4 * ROW_HEIGHT - innerHeight, 0) + Math.min(y - header, 0));
    this.tellSelected();
  }

  tellSelected() {
    const rectangle = this.rectangleOf(this.selected);
    if (!rectangle) return this.tell();
    const { left, top } = this.sheet.getBoundingClientRect();
    const y = top + (rectangle.depth + 0.5) * ROW_HEIGHT;
    const seen = this.scroller.getBoundingClientRect();
    const isSeen = y > Math.max(seen.top, 0) && y < Math.min(seen.bottom, innerHeight);
    this.tell(isSeen ? rectangle : undefined, left + rectangle.x, y, true);
  }

  // Below a box the tooltip would cover its callees, which keys and fingers go to next.
  tell({ box, crowd } = {}, x = 0, y = 0, prefersAbove = false) {
    this.tooltip.hidden = box === undefined;
    if (this.tooltip.hidden) return;
    const others = crowd > 1 ? `; the widest of ${show.count(crowd)} boxes here` : "";
    const name = element("b", {}, this.owner.name(box));
    this.tooltip.replaceChildren(name, this.owner.describe(box) + others);

    const { style } = this.tooltip;
    style.left = "0";
    const { offsetWidth, offsetHeight } = this.tooltip;
    const isBelow = prefersAbove ? y < offsetHeight + 24 : y + offsetHeight + 24 < innerHeight;
    style.left = `${Math.min(x, document.documentElement.clientWidth - offsetWidth - 8)}px`;
    style.top = `${y + (isBelow ? 18 : -offsetHeight - 14)}px`;
  }

  draw() {
    const width = this.canvas.clientWidth;
    if (!width) return;
    this.rectangles = this.tree.widths[0] ? this.tree.layOut(this.focus, width) : [];
    const height =
      (this.rectangles.reduce((most, { depth }) => Math.max(most, depth), 0) + 1) * ROW_HEIGHT;
    this.sheet.style.height = `${height}px`;
    this.paintAll();
  }

  paintAll() {
    const { clientHeight, scrollTop } = this.scroller;
    this.canvas.width = this.canvas.clientWidth * devicePixelRatio;
    this.canvas.height = clientHeight * devicePixelRatio;
    this.canvas.style.height = `${clientHeight}px`;

    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(0, -scrollTop);
    pen.font = `12px ${getComputedStyle(this.canvas).fontFamily}`;
    for (const rectangle of this.rectangles) this.paint(pen, rectangle);
  }

  paint(pen, rectangle) {
    const { box, depth, x, width, isCaller, holdsMatch } = rectangle;
    const y = depth * ROW_HEIGHT;
    const inner = width > 4 ? width - 1 : Math.max(width, holdsMatch ? 1 : 0);
    // Callers fade towards white and not into the page, so that their names stay legible on any.
    for (const [color, opacity] of [
      ...this.owner.fills(rectangle),
      ["#fff", isCaller ? 0.45 : 0],
    ]) {
      pen.fillStyle = color;
      pen.globalAlpha = opacity;
      if (opacity) pen.fillRect(x, y, inner, ROW_HEIGHT - 1);
    }
    pen.globalAlpha = 1;
    pen.fillStyle = pen.strokeStyle = FLAME_INK;
    pen.lineWidth = 2;
    if (box === this.selected) pen.strokeRect(x + 1, y + 1, Math.max(inner - 2, 1), ROW_HEIGHT - 3);
    if (width < NARROWEST_TEXT) return;
    pen.fillText(fitted(pen, this.owner.name(box), width - 9), x + 4, y + ROW_HEIGHT / 2 + 3.5);
  }
}

function fitted(pen, name, room) {
  if (pen.measureText(name).width <= room) return name;
  const text = squeezed(name, room);
  const whole = pen.measureText(text).width;
  if (whole <= room) return text;
  let kept = Math.floor((text.length * room) / whole);
  while (kept > 0 && pen.measureText(`${text.slice(0, kept)}…`).width > room) kept--;
  return `${text.slice(0, kept)}…`;
}
