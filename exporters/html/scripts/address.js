// Keeps the view in the address, after the #, so that it can be shared. Anything may have been typed there.

const ADDRESS_DELAY = 350; // Safari throws if it changes over 100 times in 30 s

function attemptsOf(id) {
  return id === null ? [] : tests.filter((test) => test.id === id);
}

function addressOf({ from, to, test, search, only, sort }) {
  const attempt = test ? attemptsOf(test.id).indexOf(test) : 0;
  const fields = { from: from?.toFixed(4), to: to?.toFixed(4), search, only, sort, test: test?.id, attempt: attempt && attempt + 1 };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

function viewInAddress() {
  const fields = new URLSearchParams(location.hash.slice(1)), attempts = attemptsOf(fields.get("test"));
  const [from, to] = ["from", "to"].map((name) => Number.parseFloat(fields.get(name)));
  const [search, only, sort] = ["search", "only", "sort"].map((name) => fields.get(name));
  const zoom = from < to && Number.isFinite(to - from) ? { from, to } : {};
  return { ...zoom, search, only, sort, test: attempts[fields.get("attempt") - 1] ?? attempts[0] ?? null };
}

// Returns what to call after each change. The first is written at once, and a burst's last a little later.
function addressKeeper(currentView) {
  let timer = null, isStale = false;
  const write = () => {
    if ((isStale = timer !== null)) return;
    const address = addressOf(currentView());
    if (address === (location.hash || "#")) return;
    timer = setTimeout(() => {
      timer = null;
      if (isStale) write();
    }, ADDRESS_DELAY);
    try {
      history.replaceState(null, "", address === "#" ? location.href.split("#")[0] : address);
    } catch {
      // A sandboxed frame may not change its address.
    }
  };
  return write;
}
