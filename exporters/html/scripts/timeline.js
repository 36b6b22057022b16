// One canvas with a shared time axis: the panels, the findings' flags, the view and the cursor.

const SHORTEST_VIEW = 0.002, BELOW_A_PANEL = 12;

class Timeline {
  constructor(section, panels, start, end) {
    // The cursor is { t, y, reach }: it takes in `reach` pixels on either side. `selection` is a stretch being dragged over.
    Object.assign(this, { section, panels, start, end, from: start, to: end, cursor: null, selection: null });
    Object.assign(this, { canvas: section.querySelector("canvas"), tip: section.querySelector("#tip"), onView: () => {} });
    this.lanes = panels.find((panel) => panel instanceof Lanes);
    this.findings = findings.filter((each) => each.at !== null).sort((a, b) => b.at - a.at);
    section.hidden = false;
    new ResizeObserver(() => this.canvas.clientWidth !== this.frame.width && this.draw()).observe(section);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  get isZoomed() {
    return this.from > this.start || this.to < this.end - 1e-9;
  }

  view(from = this.start, to = this.end) {
    const length = clamp(to - from, SHORTEST_VIEW, this.end - this.start);
    this.from = clamp(from, this.start, this.end - length);
    this.to = this.from + length;
    this.draw();
    this.onView();
  }

  zoom(factor, around = this.cursor?.t ?? (this.from + this.to) / 2) {
    this.view(around - (around - this.from) * factor, around + (this.to - around) * factor);
  }

  // By a part of the view's length.
  pan(part) {
    const shift = (this.to - this.from) * part;
    this.view(this.from + shift, this.to + shift);
  }

  zoomTo(test) {
    const margin = Math.max(test.end - test.start, 0.01) * 1.5;
    if (test.start !== null) this.view(test.start - margin, test.end + margin);
  }

  outline(test) {
    if (this.lanes) this.lanes.chosen = test;
  }

  point(cursor) {
    this.cursor = cursor;
    this.draw();
  }

  // Every height at which the keyboard's cursor can rest.
  get stops() {
    return this.places.flatMap(({ panel, top }) => panel.stops.map((y) => top + y));
  }

  // The one in the chart that says most of that moment: of a GPU that refused a request, or else of memory.
  stopAt(t) {
    const refused = this.places.find(({ panel }) => panel.refusals?.some((each) => overlaps(each, t, t)));
    const { panel, top } = refused ?? this.places.find((each) => each.panel.growth) ?? this.places[0];
    return top + panel.stops[0];
  }

  underCursor() {
    const { frame, cursor: { t, y, reach } } = this, stretch = [-reach, reach].map((pixels) => frame.timeAt(frame.xAt(t) + pixels));
    const { panel, top } = (y > FLAGS && this.places.find((each) => y < each.bottom)) || this.places.at(-1);
    const [from, to] = panel.focus?.(...stretch) ?? stretch;
    const near = this.findings.filter((each) => Math.abs(frame.xAt(each.at) - frame.xAt(t)) < Math.max(10, reach)).reverse();
    const values = [
      ["At", null, clock(t, (this.to - this.from) / 500)],
      ...near.map((each) => [`${each.number}. ${each.title}`, each.severity, ""]),
      ...this.panels.filter((each) => each === panel || each === this.lanes).flatMap((each) => each.valuesIn(from, to)),
    ];
    return { values, tests: panel.testsIn(from, to, y - top), growth: panel.growth };
  }

  draw() {
    const frame = (this.frame = new Frame(this.canvas, this.from, this.to));
    let bottom = FLAGS;
    this.places = this.panels.map((panel) => {
      const heading = frame.heading(panel.title, panel.legend), top = bottom + heading.height;
      return { panel, heading, top, bottom: (bottom = top + panel.plotHeight + BELOW_A_PANEL) };
    });
    frame.clear(bottom + AXIS - 8);
    for (const { panel, heading, top } of this.places) {
      frame.drawHeading(heading, top - heading.height);
      panel.draw(frame, top);
    }
    this.drawAxis(frame);
    this.drawShades(frame);
    this.drawFindings(frame);
    this.drawCursor(frame);
    const exactness = Math.min(1, (this.to - this.from) / 100);
    this.section.querySelector("#range").value = `${clock(this.from, exactness)} – ${clock(this.to, exactness)}`;
  }

  drawAxis(frame) {
    const step = timeStep(((this.to - this.from) * 80) / Math.max(80, frame.right - frame.left));
    frame.useFont(12);
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to; tick++) {
      const label = clock(tick * step, step), x = frame.xAt(tick * step);
      frame.write(label, Math.min(x, frame.width - frame.widthOf(label) / 2), frame.height - 8, "quiet", "center");
      frame.line(x, frame.height - AXIS, x, frame.height - AXIS + 4, "quiet");
    }
  }

  // Over the times that have no samples, and the one that is being selected.
  drawShades(frame) {
    const shades = [...data.gaps.map(([start, end]) => ({ start, end })), this.selection].filter((each) => each && frame.shows(each));
    frame.pen.globalAlpha = 0.2;
    for (const { panel, top } of this.places) for (const each of shades) frame.fill(each, top, panel.plotHeight, "quiet", 1);
    frame.pen.globalAlpha = 1;
  }

  // A line down the plots, which leaves the headings readable.
  drawPost(frame, t, tone, dashes) {
    for (const { panel, top } of this.places) frame.line(frame.xAt(t), top - 4, frame.xAt(t), top + panel.plotHeight + 4, tone, dashes);
  }

  drawFindings(frame) {
    frame.useFont(11, 700);
    let free = Infinity; // flags that would overlap stand side by side
    for (const finding of this.findings.filter((each) => each.at >= this.from && each.at <= this.to)) {
      this.drawPost(frame, finding.at, finding.severity, [3, 3]);
      free = Math.min(frame.xAt(finding.at), free - 20);
      frame.dot(free, 11, 9, finding.severity);
      frame.write(finding.number, free, 12, "on-colour", "center");
    }
  }

  drawCursor(frame) {
    const { cursor } = this;
    this.tip.hidden = true;
    if (!cursor || this.selection || cursor.t < this.from || cursor.t > this.to) return;
    this.drawPost(frame, cursor.t, "quiet");
    if (cursor.hasDot) for (const [radius, tone] of [[6, "card"], [4, "text"]]) frame.dot(frame.xAt(cursor.t), cursor.y, radius, tone);
    this.tip.ariaLive = cursor.hasDot ? "polite" : "off";
    showTip(this.tip, { x: frame.xAt(cursor.t), y: cursor.y }, this.underCursor());
  }
}
