// The panel of the timeline that has a lane of tests for each worker.

const EVENT_TONES = { fit: "olive", budget: "link", guard: "text" };
// From back to front, so that what matters most is never hidden by a thousand others in its pixel.
const MARKS = { warned: "Has a warning", cause: "Caused an error", error: "Failed or unfinished" };

function markOf(test) {
  if (!test.badges.length) return hasFailed(test) ? "error" : null;
  const has = (role) => test.badges.some((badge) => badge.role === role);
  if (has("contributor")) return "cause";
  return hasFailed(test) || has("victim") ? "error" : has("warning") ? "warned" : null;
}

function eventKey(type) {
  const name = data.labels.events[type];
  return [name[0].toUpperCase() + name.slice(1), EVENT_TONES[type]];
}

class Lanes {
  constructor(names) {
    Object.assign(this, { names, title: "Tests", chosen: null, row: names.length > 16 ? 12 : names.length > 4 ? 20 : 26 });
    this.plotHeight = names.length * this.row;
    this.tests = tests.filter((test) => test.start !== null);
    const marked = this.tests.filter(markOf);
    this.marked = Object.keys(MARKS).map((mark) => [mark, marked.filter((test) => markOf(test) === mark)]).filter(([, all]) => all.length);
    this.legend = [
      ["Passed", "passed"],
      ...this.marked.map(([mark]) => [MARKS[mark], mark]).reverse(),
      ...[...new Set(events.map((each) => each.type))].map(eventKey),
    ];
  }

  get stops() {
    return this.names.map((_, lane) => (lane + 0.5) * this.row - 1.5);
  }

  draw(frame, top) {
    const height = this.row - 3, y = (lane) => top + lane * this.row;
    frame.useFont(this.row < 20 ? 10 : 12);
    this.names.forEach((name, lane) => frame.write(frame.fitted(name, frame.left - 8, true), frame.left - 8, y(lane) + height / 2, "quiet", "right"));

    frame.useFont(11);
    const drawTest = (test, tone, least) => {
      const [x, width] = frame.fill(test, y(test.lane), height, tone, least);
      if (width > 44 && height > 14) {
        const whole = test.id.slice(nameStart(test.id)), name = frame.widthOf(whole) > width - 10 ? whole.replace(/^test_/, "") : whole;
        frame.write(frame.fitted(name, width - 10), x + 5, y(test.lane) + height / 2 + 1, tone === "error" ? "on-colour" : tone in MARKS ? "on-bright" : "text");
      }
      return x + width;
    };
    const drawnUntil = this.names.map(() => 0), counts = this.names.map(() => 0);
    for (const test of this.tests) {
      const isOdd = counts[test.lane]++ % 2 && frame.xAt(test.end) - frame.xAt(test.start) > 2;
      if (frame.shows(test) && frame.xAt(test.end) > drawnUntil[test.lane]) {
        drawnUntil[test.lane] = drawTest(test, test.outcome === "skipped" ? "skipped" : isOdd ? "passed-odd" : "passed", 1);
      }
    }
    for (const [mark, all] of this.marked) for (const test of all) if (frame.shows(test)) drawTest(test, mark, 3);
    for (const event of events.filter((each) => frame.shows(each))) {
      const isAWait = event.type === "fit";
      frame.fill(event, y(event.lane) + (isAWait ? height / 2 - 2 : -2), isAWait ? 4 : height + 4, EVENT_TONES[event.type], 3);
    }
    if (this.chosen && this.chosen.start !== null && frame.shows(this.chosen)) {
      for (const edge of [-2, height]) frame.fill(this.chosen, y(this.chosen.lane) + edge, 2, "text", 3);
    }
  }

  // The events from one moment to another, as [name, colour, text].
  valuesIn(from, to) {
    return events.filter((each) => overlaps(each, from, to)).slice(0, 4).map((each) => {
      const name = each.test.slice(nameStart(each.test)).slice(0, 24);
      return [...eventKey(each.type), each.seconds ? `${name}, ${duration(each.seconds)}` : name];
    });
  }

  // In one lane if `y` is in one. A marked test comes first, then the one that took most memory.
  testsIn(from, to, y) {
    const lane = Math.floor(y / this.row), isLane = lane >= 0 && lane < this.names.length;
    const weight = (test) => Object.keys(MARKS).indexOf(markOf(test));
    const there = this.tests.filter((test) => overlaps(test, from, to) && (!isLane || test.lane === lane));
    return there.sort((a, b) => weight(b) - weight(a) || b.growth - a.growth);
  }
}
