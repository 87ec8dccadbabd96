// The table of hosts. But for printing, one page of rows is in the document, and data only as text.
"use strict";
const PAGE = 100;
const LONGEST_CELL = 200;
const LONGEST_PRINTED = 2000;
const byId = (id) => document.getElementById(id);
const [{ columns, tones, diffParts }, ...batches] = [...document.querySelectorAll("script.data")].map(
  (element) => JSON.parse(element.textContent),
);
const blocks = [];
const rows = batches.flat().map(([cells, times, own], number) => ({
  number,
  cells,
  times,
  blocks: own.map((block) => blocks[typeof block === "number" ? block : blocks.push(block) - 1]),
  isOpen: false,
}));
const urgency = new Map(Object.keys(tones).map((status, rank) => [status, rank]));
const collator = new Intl.Collator(undefined, { numeric: true });

let sorted = rows; // every row, in the chosen order
let chosen = null; // the numbers of the rows whose total, cause or host was clicked
let matching = rows;
let first = 0;
let isPrinting = false;

function make(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// A cell is null if the host has no value, and an empty list if its value is null.
const isBlank = (cell) => cell === null || Array.isArray(cell);
const duration = (seconds) => (seconds < 0.9995 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(2)} s`);

function textOf({ kind, place }, row) {
  const cell = row.cells[place];
  if (kind === "verdict") return cell === null ? "not run" : cell ? "pass" : "FAIL";
  if (isBlank(cell)) return cell ? "null" : "";
  if (kind === "status") return cell.replaceAll("_", " ");
  return kind === "time" ? duration(cell) : String(cell);
}

function cellOf(column, row) {
  const [cell, text, td] = [row.cells[column.place], textOf(column, row), make("td", "", column.className)];
  const longest = isPrinting ? LONGEST_PRINTED : LONGEST_CELL;
  if (column.kind === "host") td.append(Object.assign(make("button", text), { ariaExpanded: row.isOpen }));
  else if (column.kind === "verdict") td.append(make("span", text, `badge ${cell === null ? "quiet" : cell ? "good" : "warn"}`));
  else if (column.kind === "status" && cell) td.append(make("span", text, `badge ${tones[cell]}`));
  else td.textContent = text.length > longest ? `${text.slice(0, longest)}\u2026` : text;
  return td;
}

function indented(text) {
  // Only JSON that survives the round trip: a huge integer wouldn't.
  try {
    const value = JSON.parse(text);
    const same = JSON.stringify(value).replaceAll(" ", "") === text.replaceAll(" ", "");
    return same && text.length > 72 && typeof value === "object" ? JSON.stringify(value, null, 2) : text;
  } catch {
    return text;
  }
}

function timesOf(row) {
  const longest = row.times.reduce((most, [, seconds]) => Math.max(most, seconds), 1e-9);
  const list = make("div", "", "times");
  for (const [node, seconds] of row.times.toSorted((a, b) => b[1] - a[1])) {
    const bar = make("i");
    bar.style.width = `${(100 * seconds) / longest}%`;
    list.append(make("code", node), make("span", duration(seconds), "number"), bar);
  }
  return list;
}

function blockOf(text, isDiff) {
  if (!isDiff) return make("pre", text);
  const block = make("pre");
  for (const line of text.replace(/\n$/, "").split("\n")) block.append(make("span", `${line}\n`, diffParts[line[0]]));
  return block;
}

function detailsOf(row) {
  const list = make("dl");
  const add = (name, element) => {
    const value = make("dd");
    value.append(element);
    list.append(make("dt", name), value);
  };
  for (const column of columns.slice(1)) {
    const text = textOf(column, row);
    if (text) add(column.name, blockOf(indented(text), false));
  }
  for (const [label, isDiff, text] of row.blocks) add(label, blockOf(text, isDiff));
  if (row.times.length) add("by node", timesOf(row));
  const tr = make("tr", "", "details");
  Object.assign(tr.insertCell(), { colSpan: columns.length }).append(list);
  return tr;
}

function linesOf(row) {
  const tr = make("tr");
  tr.append(...columns.map((column) => cellOf(column, row)));
  tr.onclick = () => {
    tr.querySelector("button").ariaExpanded = row.isOpen = !row.isOpen;
    if (row.isOpen) tr.after(detailsOf(row));
    else tr.nextSibling.remove();
  };
  return row.isOpen ? [tr, detailsOf(row)] : [tr];
}

function showPage(from) {
  first = from;
  const [start, end] = isPrinting ? [0, matching.length] : [first, Math.min(first + PAGE, matching.length)];
  const body = byId("table").tBodies[0];
  body.replaceChildren();
  for (const row of matching.slice(start, end)) body.append(...linesOf(row));
  const [low, high, all] = [start + 1, end, matching.length].map((n) => n.toLocaleString("en"));
  byId("showing").textContent = end ? `${low} to ${high} of ${all}` : "No host matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE >= matching.length;
}

function turnPage(step, pressed, other) {
  showPage(first + step * PAGE);
  if (byId(pressed).disabled) byId(other).focus();
}

function filter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const searched = columns.filter((column) => column.kind !== "time");
  const has = (row, word) => (row.text ??= searched.map((column) => textOf(column, row)).join("\n").toLowerCase()).includes(word);
  matching = sorted.filter((row) => (!chosen || chosen.has(row.number)) && words.every((word) => has(row, word)));
  showPage(0);
}

function compare(a, b) {
  const [aIsText, bIsText] = [typeof a === "string", typeof b === "string"];
  return aIsText && bIsText ? collator.compare(a, b) : aIsText - bIsText || a - b;
}

function sortBy(column, descending) {
  // Collating is the slow part, so each distinct value is ranked once.
  const cells = rows.map((row) => row.cells[column.place]);
  const rank = () => [...new Set(cells)].filter((cell) => !isBlank(cell)).sort(compare);
  column.ranks ??= column.kind === "status" ? urgency : new Map(rank().map((cell, at) => [cell, at]));
  const sign = descending ? -1 : 1;
  const keys = cells.map((cell) => (isBlank(cell) ? Number.MAX_VALUE : sign * column.ranks.get(cell)));
  sorted = rows.toSorted((a, b) => keys[a.number] - keys[b.number]);
  for (const other of columns) other.heading.removeAttribute("aria-sort");
  column.heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  filter();
}

function choose(label, numbers) {
  chosen = numbers;
  byId("filter").value = "";
  Object.assign(byId("clear"), { textContent: `${label} \u00d7`, hidden: !numbers });
  filter();
  byId("hosts-heading").focus({ preventScroll: true });
  if (numbers) byId("hosts").scrollIntoView();
}

function setPrinting(is) {
  if (is === isPrinting) return;
  isPrinting = is;
  for (const part of document.querySelectorAll("details.others")) {
    if (is) part.wasOpen = part.open;
    part.open = is || part.wasOpen;
  }
  showPage(first);
}

columns.forEach((column, place) => {
  const isNumeric = column.kind !== "verdict" && rows.every(({ cells }) => isBlank(cells[place]) || typeof cells[place] === "number");
  Object.assign(column, { place, className: isNumeric ? "number" : "" });
  column.heading = make("th", "", column.className);
  column.heading.append(make("button", column.name));
  column.heading.onclick = () => sortBy(column, column.heading.getAttribute("aria-sort") === "ascending");
  byId("table").tHead.rows[0].append(column.heading);
});
document.addEventListener("click", ({ target }) => {
  const { label, rows: numbers } = target.closest("[data-rows]")?.dataset ?? {};
  if (numbers) choose(label, new Set(numbers.split(",").map(Number)));
});
byId("filter").oninput = filter;
byId("clear").onclick = () => choose("", null);
byId("previous").onclick = () => turnPage(-1, "previous", "next");
byId("next").onclick = () => turnPage(1, "next", "previous");
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", ({ matches }) => setPrinting(matches));
const [, statusColumn, third] = columns;
const isAllWell = rows.every((row) => row.cells[statusColumn.place] === "ok");
sortBy(isAllWell && third.kind === "status" ? third : statusColumn, false);
