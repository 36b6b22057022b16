// Returns [text, contrast] for all of a page's text, the canvas's included. The contrast is WCAG 2's.

const mixer = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
const found = [];

// Of CSS colours laid one over another.
function luminance(layers) {
  for (const colour of layers) Object.assign(mixer, { fillStyle: colour }).fillRect(0, 0, 1, 1);
  const [red, green, blue] = [...mixer.getImageData(0, 0, 1, 1).data]
    .map((part) => part / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function backgroundsOf(node) {
  return node ? [...backgroundsOf(node.parentElement), getComputedStyle(node).backgroundColor] : [];
}

function note(text, colour, backgrounds) {
  const both = [luminance([...backgrounds, colour]), luminance(backgrounds)];
  found.push([String(text).trim(), (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05)]);
}

const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (texts.nextNode()) {
  const { data, parentElement: parent } = texts.currentNode;
  if (data.trim() && !parent.matches("script")) note(data, getComputedStyle(parent).color, backgroundsOf(parent));
}
for (const input of document.querySelectorAll("[placeholder]")) {
  note(input.placeholder, getComputedStyle(input, "::placeholder").color, backgroundsOf(input));
}

// Each of the canvas's texts is set against the colour that most of the pixels behind it have.
const canvas = document.querySelector("canvas"), pen = canvas.getContext("2d");
pen.fillText = function (text, x, y) {
  const { width } = pen.measureText(text), left = x - width * { left: 0, center: 0.5, right: 1 }[pen.textAlign];
  const pixels = pen.getImageData(left, y - 4, Math.max(1, width), 8).data, counts = new Map();
  for (let at = 0; at < pixels.length; at += 4) {
    const colour = `rgba(${pixels.slice(at, at + 3).join()},${pixels[at + 3] / 255})`;
    counts.set(colour, (counts.get(colour) ?? 0) + 1);
  }
  note(text, pen.fillStyle, [...backgroundsOf(canvas), [...counts].sort((a, b) => b[1] - a[1])[0][0]]);
};
timeline.draw();
delete pen.fillText;
return found;
