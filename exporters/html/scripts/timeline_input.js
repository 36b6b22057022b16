// What the pointer, the keys and the buttons do to the timeline. `choose` is given a test that was picked.

const POINTER_REACH = 2.5, KEY_STEP = 12, LEAST_DRAG = 5; // pixels

function chooseUnderCursor(timeline, choose) {
  const [test] = timeline.cursor ? timeline.underCursor().tests : [];
  if (test) choose(test);
}

function listenToThePointer(timeline, choose) {
  const { canvas } = timeline;
  let drag = null;
  const timeAt = (x) => clamp(timeline.frame.timeAt(x), timeline.from, timeline.to);
  const point = ({ offsetX: x, offsetY: y, pointerType }) => {
    const isInside = x >= timeline.frame.left && x <= timeline.frame.right;
    timeline.point(isInside ? { t: timeAt(x), y, reach: pointerType === "touch" ? KEY_STEP / 2 : POINTER_REACH } : null);
  };
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    drag = { x: event.offsetX, frame: timeline.frame, pans: event.shiftKey };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (drag) drag.hasMoved ||= Math.abs(event.offsetX - drag.x) >= LEAST_DRAG;
    if (!drag?.hasMoved) return point(event);
    if (drag.pans) {
      const { frame } = drag, shift = frame.timeAt(drag.x) - frame.timeAt(event.offsetX);
      timeline.cursor = null;
      return timeline.view(frame.from + shift, frame.to + shift);
    }
    const ends = [drag.x, event.offsetX].map(timeAt);
    timeline.selection = { start: Math.min(...ends), end: Math.max(...ends) };
    timeline.point(null);
  };
  canvas.onpointerup = (event) => {
    const { selection } = timeline, isAClick = drag && !drag.hasMoved;
    drag = timeline.selection = null;
    if (selection) timeline.view(selection.start, selection.end);
    if (isAClick) {
      point(event);
      chooseUnderCursor(timeline, choose);
    }
  };
  canvas.onpointercancel = () => {
    drag = timeline.selection = null;
    timeline.point(null);
  };
  // A finger leaves as it lifts, and a tap's tip should stay.
  canvas.onpointerleave = (event) => event.pointerType !== "touch" && !timeline.cursor?.hasDot && timeline.point(null);
  canvas.ondblclick = () => timeline.view();
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // a plain wheel scrolls the page
    event.preventDefault();
    timeline.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 100), timeAt(event.offsetX));
  }, { passive: false });
}

// The cursor takes in a whole step, so that it passes over no peak.
function pointByKey(timeline, t, y) {
  const outside = t - clamp(t, timeline.from, timeline.to);
  timeline.cursor = { t: clamp(t, timeline.start, timeline.end), y, reach: KEY_STEP / 2, hasDot: true };
  timeline.view(timeline.from + outside * 1.001, timeline.to + outside * 1.001);
}

function listenToTheKeys(timeline, choose) {
  timeline.canvas.onblur = () => timeline.cursor && timeline.point(null);
  timeline.canvas.onkeydown = (event) => {
    const { frame, stops, cursor } = timeline;
    const t = clamp(cursor?.t ?? (frame.from + frame.to) / 2, frame.from, frame.to), y = cursor?.y ?? timeline.stopAt(t);
    const sideways = (sign) => (event.shiftKey ? timeline.pan(sign / 5) : pointByKey(timeline, frame.timeAt(frame.xAt(t) + sign * KEY_STEP), y));
    const action = {
      ArrowLeft: () => sideways(-1),
      ArrowRight: () => sideways(1),
      ArrowUp: () => pointByKey(timeline, t, stops.findLast((each) => each < y) ?? stops[0]),
      ArrowDown: () => pointByKey(timeline, t, stops.find((each) => each > y) ?? stops.at(-1)),
      Home: () => pointByKey(timeline, frame.from, y),
      End: () => pointByKey(timeline, frame.to, y),
      Enter: () => chooseUnderCursor(timeline, choose),
      Escape: () => timeline.point(null),
      "+": () => timeline.zoom(0.5),
      "=": () => timeline.zoom(0.5),
      "-": () => timeline.zoom(2),
      0: () => timeline.view(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
}

function listenToTheTimeline(timeline, choose) {
  listenToThePointer(timeline, choose);
  listenToTheKeys(timeline, choose);
  const buttons = {
    earlier: () => timeline.pan(-1 / 3),
    later: () => timeline.pan(1 / 3),
    "zoom-in": () => timeline.zoom(0.5),
    "zoom-out": () => timeline.zoom(2),
    "zoom-all": () => timeline.view(),
  };
  for (const [id, action] of Object.entries(buttons)) document.getElementById(id).onclick = action;
}
