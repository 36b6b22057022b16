// Small pieces of the page. A job's words only ever go in as text.

function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function pillsOf(test) {
  return test.badges.map(({ role, text }) => element("span", `pill ${role}`, text));
}
