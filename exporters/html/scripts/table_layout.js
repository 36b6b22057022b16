// Which of the table's columns fit, and how wide each is.

const CELL_PADDING = 14, LEAST_FOR_IDS = 290; // pixels
const LEAST_BESIDE_PILLS = 28; // characters

function measurer(font) {
  const pen = Object.assign(document.createElement("canvas").getContext("2d"), { font });
  return (text) => pen.measureText(text).width;
}

// A title of several words goes on two lines.
function titleLines(title) {
  const space = title.lastIndexOf(" ");
  return space < 0 ? [title] : [title.slice(0, space), title.slice(space + 1)];
}

// The widest of a column's texts is among these. A smaller figure may be the longer, as 1000 MiB is.
function widestTexts({ key, show, exactIf }) {
  if (key === "worker") return data.workers.map(([name]) => name.slice(0, 24));
  if (key === "outcome") return [tests.some((test) => test.outcome === "unfinished") ? "unfinished" : "skipped"];
  let most = 0, sign = "";
  for (const test of tests) {
    if (test[key] > most) most = test[key];
    if (exactIf && !test[exactIf]) sign = "≥ ";
  }
  const smaller = show === size ? [MIB, 100 * MIB, 1000 * MIB] : [0.001, 0.09, 0.9, 59, 3599];
  return [most, ...smaller.filter((each) => each < most)].map((each) => sign + show(each));
}

class TableLayout {
  constructor(table) {
    const { fontFamily } = getComputedStyle(table), mono = getComputedStyle(table).getPropertyValue("--mono");
    const [plain, bold] = [400, 600].map((weight) => measurer(`${weight} 13px ${fontFamily}`));
    this.widthOfPills = (texts) => texts.reduce((sum, text) => sum + (bold(text) * 11) / 13 + 23, 0);
    this.characterWidth = measurer(`${13 * 0.93}px ${mono}`)("0");
    this.widths = new Map(COLUMNS.slice(1).map((column) => {
      const cells = widestTexts(column).reduce((most, text) => Math.max(most, (column.key === "outcome" ? bold : plain)(text)), 0);
      const title = Math.max(...titleLines(column.title).map((line, index, all) => bold(index === all.length - 1 ? `${line} ↓` : line)));
      return [column, Math.ceil(Math.max(cells, title)) + CELL_PADDING + 1];
    }));
  }

  // The column that the table is sorted by always stays.
  fit(width, order) {
    const kept = new Set(COLUMNS.slice(1).sort((a, b) => (a === order) - (b === order) || a.need - b.need));
    const forIds = () => [...kept].reduce((rest, column) => rest - this.widths.get(column), width);
    for (const column of kept) if (forIds() < LEAST_FOR_IDS && column !== order) kept.delete(column);
    this.columns = COLUMNS.filter((column) => column.key === "id" || kept.has(column));
    this.idWidth = forIds() - CELL_PADDING;
    // Pills go below the ids if they would leave too little room.
    const widestPills = badgeSets.reduce((most, set) => Math.max(most, this.widthOfPills(set.map((badge) => badge.text))), 0);
    const outcome = this.columns.some(({ key }) => key === "outcome") ? 0 : this.widthOfPills(["unfinished"]);
    this.hasTwoLines = this.idWidth - widestPills - outcome < LEAST_BESIDE_PILLS * this.characterWidth;
    this.rowHeight = this.hasTwoLines ? 44 : 30;
  }

  // In characters.
  roomForId(pills) {
    const taken = this.hasTwoLines ? 0 : this.widthOfPills(pills.map((pill) => pill.textContent));
    return Math.floor((this.idWidth - taken) / this.characterWidth);
  }
}
