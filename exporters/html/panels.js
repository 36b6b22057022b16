// The stacked parts of the timeline. Each draws itself into a `frame`, and says what is under the pointer.

const HEADING = 26;
const CURVES = {
  used: ["CPU", "cpu"],
  processes: ["The job's processes", "memory"],
  cgroup: ["The whole cgroup", "cgroup"],
  device: ["In use on the device", "cgroup"],
  reserved: ["Reserved", "reserved"],
  allocated: ["Allocated", "allocated"],
};
const EVENTS = { fit: ["Waiting for room (--fit)", "olive"], budget: ["Over its budget", "link"], guard: ["Ended by a guard", "text"] };
const BACK_TO_FRONT = ["cgroup", "device", "reserved", "allocated", "processes", "used"];

function drawHeading(frame, top, title, legend) {
  const { pen, colour } = frame;
  pen.textAlign = "left";
  pen.font = frame.font(13, 600);
  pen.fillStyle = colour("text");
  pen.fillText(title, frame.left, top + 12);
  let x = frame.left + pen.measureText(title).width + 18;
  pen.font = frame.font(12);
  for (const [name, tone] of legend) {
    const width = 14 + pen.measureText(name).width;
    if (x + width > frame.right) break;
    pen.fillStyle = colour(tone);
    pen.fillRect(x, top + 7, 9, 9);
    pen.fillStyle = colour("quiet");
    pen.fillText(name, x + 14, top + 12);
    x += width + 16;
  }
}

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
  // `spikes` are tests whose exact peaks the samples missed.
  constructor({ title, curves, height, limit = null, limitName = "Limit", spikes = [] }) {
    Object.assign(this, { title, limit, limitName, spikes, height: height + HEADING + 14 });
    this.curves = [...curves].sort((a, b) => BACK_TO_FRONT.indexOf(a.name) - BACK_TO_FRONT.indexOf(b.name));
    this.isBytes = curves.every((curve) => curve.chart !== "cpu");
  }

  show(value) {
    return this.isBytes ? size(value) : `${value.toFixed(2)} cores`;
  }

  draw(frame, top) {
    const { pen, colour } = frame, bottom = top + this.height - 14;
    const envelopes = this.curves.map((curve) => envelope(curve, frame));
    const spikes = this.spikes.filter((test) => test.end >= frame.from && test.start <= frame.to);
    let highest = spikes.reduce((most, test) => Math.max(most, test.peak), this.isBytes ? MIB : 1);
    for (const columns of envelopes) for (const [, high] of columns) highest = Math.max(highest, high);
    const showsLimit = this.limit && this.limit < 20 * highest; // or it would flatten everything else
    const most = Math.max(highest, showsLimit ? this.limit : 0) * 1.06;
    const y = (value) => bottom - (value / most) * (bottom - top - HEADING);

    const legend = this.curves.length > 1 || spikes.length ? this.curves.map((curve) => CURVES[curve.name]).reverse() : [];
    if (spikes.length) legend.push(["A test's peak between two samples", "text"]);
    if (this.limit) legend.push([`${this.limitName} ${size(this.limit)}${showsLimit ? "" : ", far above"}`, "error"]);
    drawHeading(frame, top, this.title, legend);

    const step = (this.isBytes ? bytesStep : roundStep)(most / (this.height > 140 ? 5 : 2.4));
    pen.textAlign = "right";
    for (let value = 0; value <= most; value += step) {
      frame.rule(y(value), "line");
      pen.fillStyle = colour("quiet");
      pen.fillText(this.isBytes && value ? size(value).replace(".0 ", " ") : String(+value.toFixed(2)), frame.left - 8, y(value));
    }
    this.curves.forEach((curve, index) => this.drawCurve(frame, envelopes[index], y, CURVES[curve.name][1]));
    pen.fillStyle = colour("text");
    for (const test of spikes) frame.span(test.start, test.end, y(test.peak) - 1, 2, 4);
    if (showsLimit) frame.rule(y(this.limit), "error", [6, 4]);
  }

  drawCurve({ pen, colour, left, right }, columns, y, tone) {
    const [area, outline] = [new Path2D(), new Path2D()];
    area.moveTo(left, y(0));
    columns.forEach(([low, high], index) => {
      area.lineTo(left + index, y(high));
      area.lineTo(left + index + 1, y(high));
      const isRising = high >= (columns[index - 1]?.[1] ?? 0) && (columns[index + 1]?.[0] ?? low) > low;
      for (const value of isRising ? [low, high] : [high, low]) outline.lineTo(left + index + 0.5, y(value));
    });
    area.lineTo(right, y(0));
    pen.fillStyle = pen.strokeStyle = colour(tone);
    pen.globalAlpha = tone === "cgroup" ? 0.1 : 0.2;
    pen.fill(area);
    pen.globalAlpha = 1;
    pen.lineWidth = tone === "cgroup" ? 1 : 1.5;
    pen.lineJoin = "round";
    pen.stroke(outline);
  }

  // The highest values from one moment to another, as [name, colour, text].
  valuesIn(from, to) {
    return [...this.curves].reverse().map((curve) => {
      const values = curve.values.slice(Math.max(0, indexAt(curve.seconds, from)), indexAt(curve.seconds, to) + 1);
      const [name, tone] = CURVES[curve.name];
      return [curve.chart === "gpu" ? `GPU: ${name.toLowerCase()}` : name, tone, this.show(Math.max(0, ...values))];
    });
  }
}

class Lanes {
  constructor(names, tests, events) {
    Object.assign(this, { names, events });
    this.row = names.length > 16 ? 12 : names.length > 4 ? 20 : 26;
    this.height = HEADING + names.length * this.row + 6;
    this.tests = tests.filter((test) => test.start !== null);
    // What matters most is drawn last, and so is never hidden by a thousand others in its pixel.
    this.marked = this.tests.filter((test) => Lanes.tone(test)).sort((a, b) => (Lanes.tone(a) === "error") - (Lanes.tone(b) === "error"));
    this.chosen = null;
  }

  static tone(test) {
    if (test.role === "contributor") return "contributor";
    if (test.outcome === "failed" || test.outcome === "unfinished") return "error";
    return test.role ? "contributor" : null;
  }

  draw(frame, top) {
    const { pen, colour } = frame, height = this.row - 3, y = (lane) => top + HEADING + lane * this.row;
    const tones = new Set(this.marked.map(Lanes.tone));
    const legend = [["Passed", "passed"], ["Failed or unfinished", "error"], ["Named in a finding", "contributor"]];
    drawHeading(frame, top, "Tests", [
      ...legend.filter(([, tone]) => tone === "passed" || tones.has(tone)),
      ...[...new Set(this.events.map((each) => each.type))].map((type) => EVENTS[type]),
    ]);
    pen.font = frame.font(this.row < 20 ? 10 : 12);
    pen.textAlign = "right";
    pen.fillStyle = colour("quiet");
    this.names.forEach((name, lane) => pen.fillText(name.slice(-11), frame.left - 8, y(lane) + height / 2));

    pen.font = frame.font(11);
    pen.textAlign = "left";
    const drawnUntil = this.names.map(() => 0), counts = this.names.map(() => 0);
    const drawTest = (test, tone, least) => {
      pen.fillStyle = colour(tone);
      const [x, width] = frame.span(test.start, test.end, y(test.lane), height, least);
      if (width > 44 && height > 14) {
        pen.fillStyle = colour(least > 1 ? "on-colour" : "text");
        const whole = test.id.split("::").pop(), room = Math.floor((width - 10) / 6.3);
        const name = whole.length > room ? whole.replace(/^test_/, "") : whole;
        pen.fillText(name.length > room ? `${name.slice(0, room - 1)}…` : name, x + 5, y(test.lane) + height / 2 + 1, width - 8);
      }
      return x + width;
    };
    const isInView = (test) => test.end >= frame.from && test.start <= frame.to;
    for (const test of this.tests) {
      const isOdd = counts[test.lane]++ % 2 && frame.xAt(test.end) - frame.xAt(test.start) > 2;
      if (isInView(test) && frame.xAt(test.end) > drawnUntil[test.lane]) {
        drawnUntil[test.lane] = drawTest(test, test.outcome === "skipped" ? "skipped" : isOdd ? "passed-odd" : "passed", 1);
      }
    }
    for (const test of this.marked.filter(isInView)) drawTest(test, Lanes.tone(test), 3);
    for (const event of this.events.filter(isInView)) {
      const isAWait = event.type === "fit";
      pen.fillStyle = colour(EVENTS[event.type][1]);
      frame.span(event.start, event.end, y(event.lane) + (isAWait ? height / 2 - 2 : -2), isAWait ? 4 : height + 4, 3);
    }
    if (this.chosen && isInView(this.chosen)) {
      pen.fillStyle = colour("text");
      for (const edge of [-2, height]) frame.span(this.chosen.start, this.chosen.end, y(this.chosen.lane) + edge, 2, 3);
    }
  }

  // The events from one moment to another, as [name, colour, text].
  valuesIn(from, to) {
    return this.events.filter((each) => each.start <= to && each.end >= from - (to - from)).slice(0, 8).map((each) => {
      const why = each.measure.replace("gpu_", "GPU ") + (each.seconds ? `, ${duration(each.seconds)}` : "");
      return [...EVENTS[each.type], `${each.test.split("::").pop().slice(-60)} (${why})`];
    });
  }

  // In one lane if `y` is in one. A marked test comes first, then the one that took most memory.
  testIn(from, to, y) {
    const lane = Math.floor((y - HEADING) / this.row), isLane = lane >= 0 && lane < this.names.length;
    const weight = (test) => (Lanes.tone(test) ? 2 ** 60 : 0) + (test.growth ?? 0);
    const there = this.tests.filter((test) => test.start <= to && test.end >= from && (!isLane || test.lane === lane));
    return there.reduce((best, test) => (best && weight(best) >= weight(test) ? best : test), null);
  }
}
