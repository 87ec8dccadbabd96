// The table of hosts. Only one page of rows is ever in the document, and data only as text.
"use strict";
const PAGE = 100;
const byId = (id) => document.getElementById(id);
const { columns, tones, withheld, blocks } = JSON.parse(byId("data").textContent);
const statuses = columns[1].cells;
const urgency = new Map(Object.keys(tones).map((status, rank) => [status, rank]));
const collator = new Intl.Collator(undefined, { numeric: true });
const everyRow = statuses.map((_, row) => row);

let sorted = everyRow; // every row, in the chosen order
let chosen = null; // a test for the rows of the status, cause or host that was clicked
let matching = everyRow;
let first = 0;
let searchable = null;

function make(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function textOf({ kind, cells }, row) {
  const cell = cells[row];
  if (cell === null) return "";
  if (kind === "status") return cell.replace("_", " ");
  if (kind === "verdict") return cell ? "pass" : "FAIL";
  if (kind === "time") return `${cell.toFixed(2)} s`;
  return String(cell);
}

function cellOf(column, row) {
  const [cell, text, td] = [column.cells[row], textOf(column, row), make("td")];
  if (cell === null) return td;
  if (column.kind === "host") td.append(make("button", text));
  else if (column.kind === "status") td.append(make("span", text, `badge ${tones[cell]}`));
  else if (column.kind === "verdict") td.append(make("span", text, `badge ${cell ? "good" : "warn"}`));
  else td.textContent = text.slice(0, 200);
  if (column.numeric) td.className = "number";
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

function detailsOf(row) {
  const list = make("dl");
  const add = (name, lines) => {
    const [value, block] = [make("dd"), make("pre")];
    for (const [line, part] of lines) block.append(make("span", `${line}\n`, part));
    value.append(block);
    list.append(make("dt", name), value);
  };
  for (const column of columns) {
    if (column.cells[row] !== null) add(column.name, [[indented(textOf(column, row)), ""]]);
  }
  for (const group of withheld.filter(({ rows }) => rows.includes(row))) {
    for (const place of group.arguments) add(...blocks[place]);
  }
  const tr = make("tr", "", "details");
  Object.assign(tr.insertCell(), { colSpan: columns.length }).append(list);
  return tr;
}

function rowOf(row) {
  const tr = make("tr");
  tr.append(...columns.map((column) => cellOf(column, row)));
  tr.onclick = () => {
    if (tr.nextSibling?.className === "details") tr.nextSibling.remove();
    else tr.after(detailsOf(row));
  };
  return tr;
}

function showPage(from) {
  first = from;
  const rows = matching.slice(first, first + PAGE);
  byId("table").tBodies[0].replaceChildren(...rows.map(rowOf));
  const [low, high, all] = [first + 1, first + rows.length, matching.length].map((n) => n.toLocaleString("en"));
  byId("showing").textContent = rows.length ? `${low} to ${high} of ${all}` : "No host matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE >= matching.length;
}

function filter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length && !searchable) {
    const searched = columns.filter((column) => column.kind !== "time");
    searchable = everyRow.map((row) => searched.map((column) => textOf(column, row)).join("\n").toLowerCase());
  }
  matching = sorted.filter((row) => (!chosen || chosen(row)) && words.every((word) => searchable[row].includes(word)));
  showPage(0);
}

function compare(a, b) {
  const [aIsText, bIsText] = [typeof a === "string", typeof b === "string"];
  return aIsText && bIsText ? collator.compare(a, b) : aIsText - bIsText || a - b;
}

function sortBy(column, descending) {
  // Collating is the slow part, so each distinct value is ranked once.
  const rank = () => [...new Set(column.cells)].filter((cell) => cell !== null).sort(compare);
  column.ranks ??= column.kind === "status" ? urgency : new Map(rank().map((cell, at) => [cell, at]));
  const sign = descending ? -1 : 1;
  const keys = column.cells.map((cell) => (cell === null ? Number.MAX_VALUE : sign * column.ranks.get(cell)));
  sorted = everyRow.slice().sort((a, b) => keys[a] - keys[b]);
  for (const other of columns) other.heading.removeAttribute("aria-sort");
  column.heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  filter();
}

function choose(label, test) {
  chosen = test;
  byId("filter").value = "";
  Object.assign(byId("clear"), { textContent: `${label} \u00d7`, hidden: !test });
  filter();
  if (test) byId("hosts").scrollIntoView();
}

for (const column of columns) {
  column.numeric = column.cells.every((cell) => cell === null || typeof cell === "number");
  column.heading = make("th", "", column.numeric ? "number" : "");
  column.heading.append(make("button", column.name));
  column.heading.onclick = () => sortBy(column, column.heading.getAttribute("aria-sort") === "ascending");
  byId("table").tHead.rows[0].append(column.heading);
}
document.addEventListener("click", ({ target }) => {
  const { label, status, rows } = target.closest("[data-label]")?.dataset ?? {};
  const members = new Set(rows?.split(",").map(Number));
  if (status || rows) choose(label, (row) => statuses[row] === status || members.has(row));
});
byId("filter").oninput = filter;
byId("clear").onclick = () => choose("", null);
byId("previous").onclick = () => showPage(first - PAGE);
byId("next").onclick = () => showPage(first + PAGE);
sortBy(columns[1], false);
