// Shortens an id so that it can still be told from every other.

function nameStart(id) {
  const bracket = id.indexOf("[", id.indexOf("::")), colons = id.lastIndexOf("::", bracket < 0 ? id.length : bracket);
  return colons < 0 ? 0 : colons + 2;
}

// Ids are compared by name first, so that a path counts only between tests of the same name.
function nameFirst(id) {
  const name = nameStart(id);
  return `${id.slice(name)}\n${id.slice(0, name)}`;
}

// A tree of all ids that forks where they first differ. Only the branches that are asked for get built.
class Fork {
  constructor(keys, from) {
    const [first] = keys;
    this.at = first.length;
    for (const key of keys) {
      let at = from;
      while (at < this.at && key.charCodeAt(at) === first.charCodeAt(at)) at++;
      this.at = at;
    }
    this.branches = new Map();
    for (const key of keys) (this.branches.get(key[this.at]) ?? this.branches.set(key[this.at], []).get(key[this.at])).push(key);
  }

  // Where that key parts from the others.
  placesIn(key) {
    const character = key[this.at];
    if (this.branches.size === 1 || character === undefined) return [];
    if (Array.isArray(this.branches.get(character))) this.branches.set(character, new Fork(this.branches.get(character), this.at));
    return [this.at, ...this.branches.get(character).placesIn(key)];
  }
}

let allIds = null;

// The places that tell this id from the others. The last is the one that tells it from its closest.
function forksOf(id) {
  const name = nameStart(id), length = id.length - name;
  allIds ??= new Fork(tests.map((test) => nameFirst(test.id)), 0);
  return allIds.placesIn(nameFirst(id)).map((at) => (at > length ? at - length - 1 : name + Math.min(at, length - 1)));
}

// Whether each character is shown, where there is room for `room` of them and a gap takes one.
function shownCharacters(id, room) {
  if (id.length <= room) return Array(id.length).fill(true);
  const name = nameStart(id), forks = forksOf(id).reverse(), shown = Array(id.length).fill(false);
  const isLetter = (at) => /[\p{L}\p{N}_]/u.test(id[at] ?? "");
  const wordAt = (at) => {
    let [from, to] = [at, at + 1];
    while (from > at - 8 && isLetter(from - 1)) from--;
    while (to < at + 10 && isLetter(to)) to++;
    return [from, to];
  };
  const width = (flags) => flags.filter((isShown, at) => isShown || at === 0 || flags[at - 1]).length;
  const add = ([from, to]) => {
    if (width([...shown].fill(true, from, to)) <= room) shown.fill(true, from, to);
  };
  const words = forks.map(wordAt);
  [...words.slice(0, 1), ...forks.map((at) => [at, at + 1]), [name, name + 12], ...words].forEach(add);
  // What room is left goes to the rest of the name, and then back along the path.
  for (let at = name, last = Math.min(id.length, name + room); at < last; at++) add([at, at + 1]);
  const fits = (from) => width([...shown].fill(true, from, name)) <= room;
  const from = firstIndexWhere(Array.from({ length: name }, (_, at) => at), fits);
  const scrap = from ? id.slice(from - 1, name).match(/^.{0,12}?(\/|::)/)?.[0].length ?? 1 : 1; // of a folder's or a file's name
  add([from - 1 + scrap, name]);
  return shown.map((isShown, at) => isShown || (shown[at - 1] !== false && shown[at + 1] !== false));
}

// Its text is the whole id, on one line, whatever is shown of it.
function idElement(id, room) {
  const wide = id.match(/[\u2e80-\uffff]/g)?.length ?? 0; // these take about two places each
  const shown = shownCharacters(id, Math.floor((room * id.length) / (id.length + wide))), name = nameStart(id), code = Object.assign(element("code"), { title: id });
  const lookAt = (at) => (!shown[at] ? "cut" : at < name ? "quiet" : "");
  for (let from = 0, to = 1; from < id.length; to++) {
    if (to === id.length || lookAt(to) !== lookAt(from)) {
      code.append(element("span", lookAt(from), id.slice(from, to)));
      from = to;
    }
  }
  return code;
}
