// One canvas with a shared time axis: the panels, the findings' marks, zooming and the tip.

const FLAGS = 24, AXIS = 22, SHORTEST_VIEW = 0.002;

class Timeline {
  constructor(section, panels, { start, end, findings, gaps }) {
    Object.assign(this, { panels, start, end, findings, gaps, from: start, to: end, pointer: null, drag: null });
    this.canvas = section.querySelector("canvas");
    this.tip = section.querySelector("#tip");
    this.lanes = panels.find((panel) => panel instanceof Lanes);
    this.height = FLAGS + panels.reduce((sum, panel) => sum + panel.height, 0) + AXIS;
    this.canvas.style.height = `${this.height}px`;
    this.onChoice = () => {};
    section.hidden = false;
    this.listen(section);
    this.draw();
  }

  listen(section) {
    const on = (event, action, options) => this.canvas.addEventListener(event, action, options);
    on("pointerdown", (event) => {
      this.drag = { x: event.offsetX, from: this.from, to: this.to, moves: event.shiftKey };
      this.canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", (event) => this.point(event));
    on("pointerup", (event) => this.release(event));
    for (const event of ["pointerleave", "pointercancel"]) on(event, () => { this.drag = null; this.point(null); });
    on("dblclick", () => this.view(this.start, this.end));
    on("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // a plain wheel scrolls the page
      event.preventDefault();
      this.zoom(Math.exp(Math.max(-50, Math.min(50, event.deltaY)) / 100), this.frame.timeAt(event.offsetX));
    }, { passive: false });
    on("keydown", (event) => {
      const shift = ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0) * (this.to - this.from) / 5;
      if (shift) this.view(this.from + shift, this.to + shift);
    });
    section.querySelector("#zoom-in").onclick = () => this.zoom(0.5);
    section.querySelector("#zoom-out").onclick = () => this.zoom(2);
    section.querySelector("#zoom-all").onclick = () => this.view(this.start, this.end);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  view(from, to) {
    const length = Math.min(this.end - this.start, Math.max(SHORTEST_VIEW, to - from));
    this.from = Math.max(this.start, Math.min(from, this.end - length));
    this.to = this.from + length;
    this.draw();
  }

  zoom(factor, around = (this.from + this.to) / 2) {
    this.view(around - (around - this.from) * factor, around + (this.to - around) * factor);
  }

  showTest(test) {
    if (!this.lanes || test.start === null) return;
    const margin = Math.max(test.end - test.start, 0.01) * 1.5;
    this.lanes.chosen = test;
    this.view(test.start - margin, test.end + margin);
    this.canvas.scrollIntoView({ block: "nearest" });
  }

  point(event) {
    const { drag, frame } = this;
    this.pointer = event && Math.max(frame.left, Math.min(frame.right, event.offsetX));
    this.tip.hidden = !event || Boolean(drag) || this.pointer !== event.offsetX;
    if (!this.tip.hidden) this.describe(event);
    const shift = drag?.moves ? frame.timeAt(drag.x) - frame.timeAt(event.offsetX) : 0;
    if (drag?.moves) this.view(drag.from + shift, drag.to + shift);
    else this.draw();
  }

  release(event) {
    const { drag, frame } = this;
    this.drag = null;
    if (drag && Math.abs(event.offsetX - drag.x) <= 4) {
      const test = this.testUnder(event);
      if (test) this.onChoice((this.lanes.chosen = test));
    } else if (drag && !drag.moves) {
      const ends = [drag.x, event.offsetX].map((x) => Math.max(this.from, Math.min(this.to, frame.timeAt(x))));
      this.view(Math.min(...ends), Math.max(...ends));
    }
    this.draw();
  }

  testUnder({ offsetX, offsetY }) {
    const top = this.height - AXIS - (this.lanes?.height ?? 0);
    return this.lanes?.testIn(this.frame.timeAt(offsetX - 1.5), this.frame.timeAt(offsetX + 1.5), offsetY - top);
  }

  describe(event) {
    const [from, to] = [-1, 1].map((pixels) => this.frame.timeAt(event.offsetX + pixels));
    const row = (name, tone, text) => {
      const [line, label] = [element("div"), element("span", name)];
      if (tone) label.prepend(Object.assign(element("i"), { style: `background: var(--${tone})` }));
      line.append(label, element("b", text));
      return line;
    };
    const near = this.findings.filter((each) => Math.abs(this.frame.xAt(each.at) - event.offsetX) < 10);
    const rows = [
      row("At", null, clock((from + to) / 2, to - from)),
      ...near.map((each) => row(`Finding ${each.number}`, each.severity, each.name)),
      ...this.panels.flatMap((panel) => panel.valuesIn?.(from, to) ?? []).map((each) => row(...each)),
    ];
    const test = this.testUnder(event);
    if (test) {
      const figures = COLUMNS.slice(1).filter((column) => test[column.key] !== null && column.key !== "start");
      rows.push(element("code", test.id), ...figures.map((column) => row(column.title, null, cellText(column, test))));
    }
    this.tip.replaceChildren(...rows);
    const { offsetWidth, offsetHeight, style } = this.tip, fitsRight = event.clientX + offsetWidth + 32 < innerWidth;
    style.left = `${Math.max(4, fitsRight ? event.clientX + 16 : event.clientX - offsetWidth - 16)}px`;
    style.top = `${Math.max(4, Math.min(event.clientY + 16, innerHeight - offsetHeight - 8))}px`;
  }

  makeFrame() {
    const { canvas, from, to } = this, width = canvas.clientWidth, left = width < 500 ? 58 : 78, right = width - 12;
    [canvas.width, canvas.height] = [width * devicePixelRatio, this.height * devicePixelRatio];
    const pen = canvas.getContext("2d"), style = getComputedStyle(canvas), colours = {};
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = "middle";
    const colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
    const xAt = (t) => left + ((t - from) / (to - from)) * (right - left);
    const line = (x1, y1, x2, y2, tone, dashes = []) => {
      Object.assign(pen, { strokeStyle: colour(tone), lineWidth: 1 }).setLineDash(dashes);
      pen.beginPath();
      pen.moveTo(x1, y1);
      pen.lineTo(x2, y2);
      pen.stroke();
      pen.setLineDash([]);
    };
    return {
      pen, colour, left, right, from, to, xAt,
      font: (pixels, weight = 400) => `${weight} ${pixels}px ${style.fontFamily}`,
      timeAt: (x) => from + ((x - left) / (right - left)) * (to - from),
      rule: (y, ...look) => line(left, Math.round(y) + 0.5, right, Math.round(y) + 0.5, ...look),
      post: (x, ...look) => line(Math.round(x) + 0.5, FLAGS - 4, Math.round(x) + 0.5, this.height - AXIS, ...look),
      span: (start, end, y, height, least) => {
        const x = Math.floor(Math.max(left, Math.min(right - least, xAt(start)))), exact = Math.min(right, xAt(end)) - x;
        const drawn = Math.max(least, exact > 6 ? Math.floor(exact) - 1 : Math.ceil(exact));
        pen.fillRect(x, y, drawn, height);
        return [x, drawn];
      },
    };
  }

  draw() {
    const frame = (this.frame = this.makeFrame()), { pen, colour } = frame, tall = this.height - AXIS - FLAGS;
    const step = timeStep(((this.to - this.from) * 110) / Math.max(110, frame.right - frame.left));
    Object.assign(pen, { font: frame.font(12), textAlign: "center", fillStyle: colour("quiet") });
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to; tick++) {
      const label = clock(tick * step, step), x = frame.xAt(tick * step);
      pen.fillText(label, Math.min(x, frame.right + 12 - pen.measureText(label).width / 2), this.height - 8);
      pen.fillRect(Math.round(x), this.height - AXIS, 1, 4);
    }
    let top = FLAGS;
    for (const panel of this.panels) {
      panel.draw(frame, top);
      top += panel.height;
    }
    Object.assign(pen, { globalAlpha: 0.2, fillStyle: colour("quiet") });
    for (const [start, end] of this.gaps) if (end > this.from && start < this.to) frame.span(start, end, FLAGS, tall, 1);
    if (this.drag && !this.drag.moves && this.pointer) pen.fillRect(this.drag.x, FLAGS, this.pointer - this.drag.x, tall);
    pen.globalAlpha = 1;
    if (this.pointer) frame.post(this.pointer, "quiet");
    this.drawFindings(frame);
    const exactness = Math.min(1, (this.to - this.from) / 100);
    document.getElementById("range").value = `${clock(this.from, exactness)} – ${clock(this.to, exactness)}`;
  }

  drawFindings(frame) {
    const { pen, colour } = frame, shown = this.findings.filter((each) => each.at >= this.from && each.at <= this.to);
    Object.assign(pen, { font: frame.font(11, 700), textAlign: "center" });
    let free = Infinity; // flags that would overlap stand side by side
    for (const finding of shown.sort((a, b) => b.at - a.at)) {
      frame.post(frame.xAt(finding.at), finding.severity, [3, 3]);
      free = Math.min(frame.xAt(finding.at), free - 20);
      pen.fillStyle = colour(finding.severity);
      pen.beginPath();
      pen.arc(free, 11, 9, 0, 2 * Math.PI);
      pen.fill();
      pen.fillStyle = colour("on-colour");
      pen.fillText(finding.number, free, 12);
    }
  }
}
