// The table of tests. Only the rows in view exist, so its size doesn't matter.

const ROW = 30, ROWS_DRAWN = 40;
const COLUMNS = [
  { key: "id", title: "Test" },
  { key: "outcome", title: "Outcome" },
  { key: "worker", title: "Worker" },
  { key: "start", title: "Start", show: (seconds) => clock(seconds, 0.1) },
  { key: "seconds", title: "Time", show: duration },
  { key: "cpu", title: "CPU", show: duration },
  { key: "growth", title: "Growth", show: size, isSampled: true },
  { key: "retained", title: "Retained", show: size },
  { key: "peak", title: "Peak", show: size, isSampled: true },
  { key: "gpuGrowth", title: "GPU growth", show: size },
  { key: "gpu", title: "GPU peak", show: size },
];

function cellText(column, test) {
  const value = test[column.key];
  if (value === null) return "–";
  return column.show ? (column.isSampled && !test.isExact ? "≥ " : "") + column.show(value) : value;
}

class Table {
  constructor(section, tests) {
    const says = ({ key, show }) => tests.some((test) => (show ? test[key] !== null : key !== "worker" || test.worker !== tests[0].worker));
    Object.assign(this, { tests, columns: COLUMNS.filter(says), chosen: null, onChoice: () => {} });
    for (const id of ["scroller", "search", "outcome", "found"]) this[id] = section.querySelector(`#${id}`);
    this.body = section.querySelector("tbody");
    this.headings = this.columns.map((column) => {
      const [cell, button] = [element("th", "", column.show ? "" : "words"), element("button", column.title)];
      button.onclick = () => this.sortBy(column, this.order === column ? !this.isDescending : Boolean(column.show) && column.key !== "start");
      if (column.key !== "id") cell.style.width = `${column.key === "outcome" ? 100 : Math.max(column.isSampled ? 92 : 72, 8.5 * column.title.length + 28)}px`;
      cell.append(button);
      return cell;
    });
    section.querySelector("thead tr").append(...this.headings);
    this.search.oninput = this.outcome.onchange = () => this.filter();
    this.scroller.onscroll = () => this.draw();
    this.body.onclick = ({ target }) => {
      const row = target.closest("[data-row]");
      if (!row || String(getSelection())) return; // an id is being copied
      this.onChoice((this.chosen = this.shown[row.dataset.row]));
      this.draw();
    };
    section.hidden = false;
    const first = ["gpuGrowth", "growth", "peak", "seconds", "id"].map((key) => this.columns.find((each) => each.key === key)).find(Boolean);
    this.sortBy(first, Boolean(first.show));
  }

  // An unknown figure comes last either way.
  sortBy(column, isDescending) {
    Object.assign(this, { order: column, isDescending });
    const { key } = column, sign = isDescending ? -1 : 1;
    this.sorted = [...this.tests].sort((a, b) => (a[key] === null) - (b[key] === null) || sign * ((a[key] > b[key]) - (a[key] < b[key])));
    this.headings.forEach((cell, index) => {
      if (this.columns[index] === column) cell.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
      else cell.removeAttribute("aria-sort");
    });
    this.filter();
  }

  filter() {
    const words = this.search.value.toLowerCase().split(" ").filter(Boolean), outcome = this.outcome.value;
    const fits = (test) => words.every((word) => (test.words ??= `${test.id} ${test.role}`.toLowerCase()).includes(word));
    this.shown = this.sorted.filter((test) => (!outcome || test.outcome === outcome) && fits(test));
    const [shown, all] = [this.shown, this.tests].map((each) => each.length.toLocaleString("en"));
    this.found.value = shown === all ? all : `${shown} of ${all}`;
    this.scroller.scrollTop = 0;
    this.draw();
  }

  reveal(test) {
    if (!this.shown.includes(test)) {
      this.search.value = this.outcome.value = "";
      this.filter();
    }
    this.chosen = test;
    this.scroller.scrollTop = Math.max(0, this.shown.indexOf(test) - 2) * ROW;
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.scroller.scrollTop / ROW) - 10), tests = this.shown.slice(first, first + ROWS_DRAWN);
    const gap = (rows) => Object.assign(element("tr"), { style: `height: ${rows * ROW}px` });
    const rows = tests.map((test, index) => this.row(test, first + index));
    this.body.replaceChildren(gap(first), ...rows, gap(Math.max(0, this.shown.length - first - tests.length)));
  }

  row(test, index) {
    const row = element("tr", "", test === this.chosen ? "chosen" : ""), name = element("div", "", "name");
    row.dataset.row = index;
    // Where an id doesn't fit, its file gives way first.
    const id = Object.assign(element("code"), { title: test.id }), file = test.id.slice(0, Math.max(0, test.id.indexOf("::")));
    id.append(element("span", file, "quiet file"), element("span", test.id.slice(file.length)));
    name.append(id, test.role && element("span", test.role, `pill ${test.role}`));
    for (const column of this.columns) {
      const look = column.key === "outcome" ? test.outcome : test[column.key] === null ? "none" : "";
      const cell = row.appendChild(element("td", "", `${column.show ? "" : "words"} ${look}`));
      cell.append(column.key === "id" ? name : cellText(column, test));
    }
    return row;
  }
}
