// A panel of the timeline with curves in it.

// From back to front.
const CURVES = {
  cgroup: ["The whole cgroup", "cgroup"],
  device: ["In use on the GPU", "cgroup"],
  reserved: ["Reserved from the GPU", "reserved"],
  allocated: ["Allocated", "allocated"],
  processes: ["The job's processes", "memory"],
  used: ["CPU", "cpu"],
};
const SPIKE = ["Spike between samples", "text"], REFUSED = ["Refused request", "error"];

// The lowest and highest value in each column of pixels, so that no peak is lost at any zoom.
function envelope(curve, frame) {
  const columns = [];
  let index = indexAt(curve.seconds, frame.from);
  for (let x = frame.left; x < frame.right; x++) {
    let low = curve.values[index] ?? 0, high = low;
    for (const end = frame.timeAt(x + 1); curve.seconds[index + 1] <= end; ) {
      const value = curve.values[++index];
      [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
    columns.push([low, high]);
  }
  return columns;
}

class Chart {
  // `growth` names the figure of a test that adds to these curves.
  constructor({ title, curves, plotHeight, growth = null, limit = null, limitName = "Limit" }) {
    const named = (name) => curves.find((curve) => curve.name === name), refused = named("refused");
    Object.assign(this, { title, plotHeight, growth, limit, limitName, spikes: missedSpikes(named("processes")) });
    this.curves = Object.keys(CURVES).map(named).filter(Boolean);
    this.refusals = (refused?.seconds ?? []).map((start, index) => {
      const end = refused.seconds[index + 1] ?? start, at = (start + end) / 2;
      return { start, end, at, value: refused.values[index], base: Math.max(...this.curves.map((curve) => valueAt(curve, at))) };
    }).filter((each) => each.value);
    this.legend = [
      ...(this.curves.length > 1 || this.spikes.length ? this.curves.map((curve) => CURVES[curve.name]).reverse() : []),
      ...(this.spikes.length ? [SPIKE] : []),
      ...(this.refusals.length ? [REFUSED] : []),
    ];
  }

  // Where the keyboard's cursor can rest, from the top of the plot.
  get stops() {
    return [this.plotHeight / 2];
  }

  draw(frame, top) {
    const envelopes = this.curves.map((curve) => envelope(curve, frame));
    const [spikes, refusals] = [this.spikes, this.refusals].map((all) => all.filter((each) => frame.shows(each)));
    let highest = spikes.reduce((most, spike) => Math.max(most, spike.value), this.growth ? MIB : 1);
    for (const columns of envelopes) for (const [, high] of columns) highest = Math.max(highest, high);
    // Something far above would flatten everything else.
    const ceiling = 1.5 * (this.limit ?? 2 * highest);
    for (const { base, value } of refusals) highest = Math.max(highest, Math.min(base + value, ceiling));
    const showsLimit = this.limit && this.limit < 20 * highest, most = Math.max(highest, showsLimit ? this.limit : 0);
    const headroom = this.limit ? 14 : 4;
    const y = (value) => top + this.plotHeight - (Math.min(value, most) / most) * (this.plotHeight - headroom);

    const step = (this.growth ? bytesStep : roundStep)(most / (this.plotHeight / 24));
    for (let value = 0; value <= most; value += step) {
      frame.rule(y(value), "line");
      frame.write(this.growth && value ? size(value).replace(".0 ", " ") : String(+value.toFixed(2)), frame.left - 8, y(value), "quiet", "right");
    }
    this.curves.forEach((curve, index) => this.drawCurve(frame, envelopes[index], y, CURVES[curve.name][1]));
    this.drawSpikes(frame, spikes, y);
    for (const each of refusals) {
      const x = frame.xAt(each.at), bar = { start: frame.timeAt(x - 2), end: frame.timeAt(x + 2) };
      frame.fill(bar, y(each.base + each.value), Math.max(3, y(each.base) - y(each.base + each.value)), REFUSED[1], 5);
    }
    if (showsLimit) frame.rule(y(this.limit), "error", [6, 4]);
    if (this.limit) {
      frame.write(`${this.limitName} ${size(this.limit)}${showsLimit ? "" : ", far above"}`, frame.left + 2, y(this.limit) - 7, "error");
    }
  }

  // When in its test a spike came is not known, so its bar spans the test.
  drawSpikes(frame, spikes, y) {
    const drawn = new Set();
    for (const spike of spikes) {
      const top = Math.round(y(spike.value)), key = `${Math.round(frame.xAt(spike.start))} ${Math.round(frame.xAt(spike.end))} ${top}`;
      if (drawn.has(key)) continue;
      drawn.add(key);
      const [x, width] = frame.fill(spike, top - 1, 2, SPIKE[1], 5), middle = x + (width - 1) / 2;
      frame.line(middle, top, middle, y(valueAt(this.curves.at(-1), frame.timeAt(middle))), SPIKE[1], [1, 2]);
    }
  }

  drawCurve(frame, columns, y, tone) {
    const { pen, left, right } = frame, [area, outline] = [new Path2D(), new Path2D()];
    area.moveTo(left, y(0));
    columns.forEach(([low, high], index) => {
      area.lineTo(left + index, y(high));
      area.lineTo(left + index + 1, y(high));
      const isRising = high >= (columns[index - 1]?.[1] ?? 0) && (columns[index + 1]?.[0] ?? low) > low;
      for (const value of isRising ? [low, high] : [high, low]) outline.lineTo(left + index + 0.5, y(value));
    });
    area.lineTo(right, y(0));
    pen.fillStyle = pen.strokeStyle = frame.colour(tone);
    pen.globalAlpha = tone === "cgroup" ? 0.1 : 0.2;
    pen.fill(area);
    pen.globalAlpha = 1;
    pen.lineWidth = tone === "cgroup" ? 1 : 1.5;
    pen.lineJoin = "round";
    pen.stroke(outline);
  }

  // A stretch that has a refusal in it narrows to that moment.
  focus(from, to) {
    const refusal = Chart.highestOf(this.refusals, from, to);
    return refusal ? [refusal.at, refusal.at] : [from, to];
  }

  // The highest values from one moment to another, as [name, colour, text].
  valuesIn(from, to) {
    const rows = [...this.curves].reverse().map((curve) => {
      const { value } = highestIn(curve, from, to);
      return [...CURVES[curve.name], this.growth ? size(value) : `${value.toFixed(2)} cores`];
    });
    const [spike, refusal] = [this.spikes, this.refusals].map((all) => Chart.highestOf(all, from, to));
    if (spike) rows.push([...SPIKE, `about ${size(spike.value)}`]);
    if (refusal) rows.push([...REFUSED, size(refusal.value)]);
    return rows;
  }

  static highestOf(bars, from, to) {
    return bars.reduce((best, bar) => (overlaps(bar, from, to) && !(best?.value >= bar.value) ? bar : best), null);
  }

  // The one that made the highest point comes first.
  testsIn(from, to) {
    const curve = this.curves.at(-1), spike = Chart.highestOf(this.spikes, from, to);
    if (!this.growth) {
      const cores = (test) => test.cpu / (test.time || 1);
      return tests.filter((test) => test.start !== null && overlaps(test, from, to)).sort((a, b) => cores(b) - cores(a));
    }
    // A bar spans its whole test, so it gives way to a shorter test that made a peak beneath it.
    const makers = makersOf(curve, this.growth, from, to), givesWay = makers[0]?.growth >= LEAST_SPIKE && makers[0].time < spike?.test.time;
    return spike?.value > highestIn(curve, from, to).value && !givesWay ? [spike.test, ...makers.filter((test) => test !== spike.test)] : makers;
  }
}
