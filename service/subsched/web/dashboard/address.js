// The address's fragment holds the whole view: the tab, its filters, its page, and the open panel.

const TYPING_PAUSE_MS = 250;
const NO_PANEL = { kind: null, name: null, skip: null, runs: null, nodes: null };

export const address = () => new URLSearchParams(location.hash.slice(1));

/** The fragment with these changes. An empty value takes its parameter out, and a list repeats it. */
export function changed(changes, from = address()) {
  for (const [name, values] of Object.entries(changes)) {
    from.delete(name);
    for (const value of [values].flat()) if (value) from.append(name, value);
  }
  from.sort();
  return `#${from}`;
}

export const viewHash = (view, filters = {}) => changed({ view, ...filters }, new URLSearchParams());
export const panelHash = (kind, name) => changed({ ...NO_PANEL, kind, name });

/** A list behind the panel may have been drawn while that was open, and can be paged only once it is closed. */
export const pageHash = (parameter, value) =>
  changed({ ...(parameter in NO_PANEL ? {} : NO_PANEL), [parameter]: value });

/** Typing on makes one step in the browser's history. No step is ever the same as the one before it. */
export function go(hash, { isTyped = false } = {}) {
  const [now, typedOver] = [changed({}), history.state?.typedOver];
  if (hash === now) return;
  if (isTyped && typedOver && typedOver !== hash) history.replaceState({ typedOver }, "", hash);
  else history.pushState(isTyped ? { typedOver: now } : null, "", hash);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

const valuesOf = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));

/** What the address says for each field of a form. */
export const filtersOf = (form) =>
  Object.fromEntries([...form.elements].map(({ name }) => [name, address().get(name)]));

export function fillFromAddress(form) {
  for (const field of form.elements) {
    const value = address().get(field.name) ?? "";
    if (field.value.trim() !== value) field.value = value;
  }
}

/** A search follows each key. The other fields mean nothing when half typed, so they count once they are done. */
export function sendToAddress(form) {
  let typing;
  function send(options) {
    clearTimeout(typing);
    const values = valuesOf(form);
    const differs = Object.entries(filtersOf(form)).some(([name, value]) => (value ?? "") !== values[name]);
    if (differs && form.checkVisibility()) go(changed({ ...values, after: null }), options);
  }
  form.onsubmit = (event) => event.preventDefault();
  form.onchange = () => send();
  form.oninput = ({ target }) => {
    clearTimeout(typing);
    if (target.name === "search") typing = setTimeout(send, TYPING_PAUSE_MS, { isTyped: true });
  };
}
