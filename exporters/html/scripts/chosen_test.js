// The chosen test's whole id and figures, and copying an id.

function showChosen(box, test) {
  box.style.minHeight = `${box.offsetHeight}px`; // or the page would jump as it got shorter
  if (!test) return box.replaceChildren(element("p", "quiet help", "Pick a test to see its whole id and all its figures."));
  const id = element("code", "", test.id), copy = element("button", "", "Copy id");
  copy.onclick = () => {
    // Unlike navigator.clipboard, this works on a page that a CI serves over plain HTTP.
    getSelection().selectAllChildren(id);
    copy.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  };
  const known = COLUMNS.filter(({ key }) => key !== "id" && test[key] !== null);
  const figures = known.map((column) => element("div", "", element("dt", "", column.title), element("dd", "", cellText(column, test))));
  box.replaceChildren(element("div", "id", element("p", "", id, ...pillsOf(test)), copy), element("dl", "", ...figures));
}

// A browser adds a line break or a tab to a selection that reaches past its element, as a triple click's does.
function copyIdsExactly() {
  document.addEventListener("copy", (event) => {
    const selection = getSelection(), text = String(selection).trim();
    const codes = [...document.querySelectorAll("code")].filter((code) => selection.containsNode(code, true));
    const whole = codes.find((code) => code.textContent.trim() === text);
    if (whole) {
      event.clipboardData.setData("text/plain", whole.textContent);
      event.preventDefault();
    }
  });
}
