// The tests' peaks that the samples missed. A test knows only its own worker's memory, and the curve is the whole job's.

const LEAST_SPIKE = 16 * MIB, BETWEEN_TESTS = 0.05, SAMPLE_SECONDS = 0.11, MOMENTS_TRIED = 200;

function latestIn(lane, t) {
  return lane[firstIndexWhere(lane, (test) => test.start > t) - 1];
}

function runningIn(lane, t) {
  const test = latestIn(lane, t);
  return test && t <= test.end + BETWEEN_TESTS ? test : null;
}

function startLevel(test) {
  return test ? test.peak - test.growth : 0;
}

function sumOver(lanes, amountIn) {
  return lanes.reduce((sum, lane) => sum + amountIn(lane), 0);
}

// What is usually there, such as xdist's controller. Each worker counts at its peak, so that no bar claims too much.
function besidesTheWorkers(curve, lanes) {
  const start = Math.min(...lanes.map((lane) => lane[0].start)), end = Math.max(...lanes.map((lane) => lane.at(-1).end));
  const rests = Array.from({ length: MOMENTS_TRIED }, (_, index) => start + ((end - start) * index) / MOMENTS_TRIED)
    .filter((t) => lanes.some((lane) => runningIn(lane, t)))
    .map((t) => valueAt(curve, t) - sumOver(lanes, (lane) => (latestIn(lane, t) ?? lane[0]).peak))
    .sort((a, b) => a - b);
  return Math.max(0, rests[rests.length >> 1] ?? 0);
}

// The least that any sample in or next to a test leaves for the rest of the job.
function leftBySamples(curve, lane, test) {
  const first = Math.max(0, indexAt(curve.seconds, test.start)), last = indexAt(curve.seconds, test.end + SAMPLE_SECONDS);
  let least = Infinity;
  for (let index = first; index <= last; index++) {
    const t = Math.max(curve.seconds[index], test.start - SAMPLE_SECONDS), own = latestIn(lane, t) ?? test;
    least = Math.min(least, curve.values[index] - (own === test && t <= test.end ? startLevel(test) : own.peak));
  }
  return last < first ? 0 : least;
}

// Each with about how much the whole job held then.
function missedSpikes(curve) {
  const heavy = curve ? tests.filter((test) => test.start !== null && test.growth >= LEAST_SPIKE) : [];
  if (!heavy.length) return [];
  const byLane = data.lanes.map(() => []);
  for (const test of tests) if (test.start !== null && test.growth !== null) byLane[test.lane].push(test);
  const lanes = byLane.filter((lane) => lane.length), rest = besidesTheWorkers(curve, lanes);
  return heavy.flatMap((test) => {
    const own = byLane[test.lane], middle = (test.start + test.end) / 2;
    const others = sumOver(lanes, (lane) => (lane === own ? 0 : startLevel(runningIn(lane, middle))));
    const value = test.peak + Math.max(others + rest, leftBySamples(curve, own, test));
    const missed = value - highestIn(curve, test.start, test.end).value;
    return missed > Math.max(LEAST_SPIKE / 2, test.growth / 5) ? [{ test, start: test.start, end: test.end, value }] : [];
  });
}
