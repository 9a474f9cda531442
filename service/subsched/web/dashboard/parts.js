// The parts that several views are made of.

import { address, pageHash, panelHash } from "./address.js";
import { element, show } from "./dom.js";
import { NONE, count, percent } from "./words.js";

export const quiet = (...children) => element("span", { class: "quiet" }, ...children);
export const badge = (words) => element("span", { class: `badge ${words.replaceAll(" ", "-")}` }, words);
export const anchor = (href, ...children) => element("a", { href }, ...children);
export const heading = (text) => element("h3", {}, text);
export const paragraph = (...children) => element("p", {}, ...children);
export const nothing = (text) => element("p", { class: "quiet" }, text);
export const caution = (text) => text && element("p", { class: "caution" }, text);
export const keyOf = ({ kind, subscription }) => `${kind}/${subscription}`;

/** Opens the panel. A Task and a Subscription can share a name, so a Task says that it is one. */
export function link(kind, name) {
  const mark = kind === "Task" && [element("span", { class: "kind" }, "Task"), " "];
  return element("a", { href: panelHash(kind, name), "data-key": `${kind}/${name}` }, mark, name);
}

export const subscriptionLink = ({ kind, subscription }) => link(kind, subscription);

export const bar = (share, tone = "") =>
  element("progress", { class: tone, value: Math.min(share, 1), "aria-hidden": true });

export function gauge(share) {
  if (share === null) return quiet("unlimited");
  const tone = share > 1 ? "over" : share >= 0.9 ? "full" : "";
  return element("span", { class: `gauge ${tone}` }, bar(share, tone), percent(share));
}

export function facts(valueByName) {
  const fact = ([name, value]) => [element("dt", {}, name), element("dd", {}, value)];
  return element("dl", {}, Object.entries(valueByName).map(fact));
}

const cell = (name, content) => element("td", { "data-label": name, class: content === NONE ? "none" : null }, content);

/** `cellByHeading` gives each column's content from an item. On a phone, each cell shows its heading itself. */
export function table(cellByHeading, items, key) {
  const columns = Object.entries(cellByHeading);
  const head = element(
    "tr",
    {},
    columns.map(([name]) => element("th", { scope: "col" }, name)),
  );
  const cells = (item) => columns.map(([name, content]) => cell(name, content(item)));
  const rows = items.map((item) => element("tr", { "data-key": key(item) }, cells(item)));
  return rows.length > 0 && element("table", {}, element("thead", {}, head), element("tbody", {}, rows));
}

/** A step that leads nowhere can still hold the focus, so that reaching the last page does not lose it. */
export function pager(caption, previous, next) {
  const step = (text, href) =>
    element("a", { class: "button", role: "link", tabindex: 0, href, "aria-disabled": !href }, text);
  return element(
    "footer",
    {},
    quiet(caption),
    element("span", {}, step("Previous", previous), " ", step("Next", next)),
  );
}

/** The address has the cursor of each page that was passed, in one parameter that it repeats. */
export const cursor = (parameter) => address().getAll(parameter).at(-1);

export function cursorPager({ total, next }, parameter) {
  const passed = address().getAll(parameter);
  const to = (cursors) => pageHash(parameter, cursors);
  const caption = `${total === undefined ? "Page" : `${count(total)} found, page`} ${count(passed.length + 1)}`;
  return pager(
    caption,
    passed.length ? to(passed.slice(0, -1)) : null,
    next === null ? null : to([...passed, String(next)]),
  );
}

export const skipped = (parameter) => Math.max(0, Math.floor(Number(address().get(parameter))) || 0);

export function skipPager(total, perPage, parameter) {
  const first = skipped(parameter);
  const last = Math.min(first + perPage, total);
  const to = (skip) => pageHash(parameter, skip);
  const caption = `${count(Math.min(first + 1, last))} to ${count(last)} of ${count(total)}`;
  return (
    (total > perPage || first > 0) &&
    pager(caption, first ? to(Math.max(0, first - perPage)) : null, last < total ? to(last) : null)
  );
}

/** Shows what `content` comes to, or in its place why the question has no answer. */
export async function showAnswer(id, content) {
  try {
    show(id, await content);
  } catch (error) {
    if (!error.isFinal) throw error;
    show(id, caution(error.message));
  }
}

/** What an empty list says: that the filters match nothing, or else `advice`. */
export function emptiness({ items, total }, filters, advice) {
  if (items.length) return null;
  if (total) return nothing("Nothing is left on this page.");
  const isFiltered = Object.entries(filters).some(([name, value]) => value && name !== "sort");
  return nothing(isFiltered ? "Nothing matches these filters." : advice);
}
