"use strict";
// Sorts, filters and opens the jobs. Each job is a tbody, so what it opens to moves with it.

const table = document.getElementById("jobs");
const jobs = table ? [...table.tBodies] : [];
const byId = (id) => document.getElementById(id);
const [search, verdict, exit, shown, more] = ["search", "verdict", "exit", "shown", "more"].map(byId);
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const FIRST_NUMBER_COLUMN = 3;
let listAll = false;

// Laying out a thousand rows takes a second, so only the first are listed until the rest are asked for.
function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  const most = listAll ? Infinity : Number(table.dataset.atOnce);
  let found = 0;
  for (const job of [...table.tBodies]) {
    const text = job.rows[0].textContent.toLowerCase();
    const fits =
      words.every((word) => text.includes(word)) &&
      ["", job.dataset.verdict].includes(verdict.value) &&
      ["", job.dataset.exit].includes(exit.value);
    job.hidden = !fits || ++found > most;
  }
  shown.textContent = `${found.toLocaleString("en")} of ${jobs.length.toLocaleString("en")}`;
  more.hidden = found <= most;
  more.textContent = `List all ${found.toLocaleString("en")}`;
}

function sort(heading) {
  const numeric = heading.cellIndex >= FIRST_NUMBER_COLUMN;
  const before = heading.getAttribute("aria-sort");
  const sign = before === "ascending" || (!before && numeric) ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = jobs.map((job) => [job.rows[0].cells[heading.cellIndex].dataset.key, job]);
  keyed.sort(([a], [b]) => sign * (numeric ? a - b : byName(a, b)));
  table.append(...keyed.map(([, job]) => job));
  filter();
}

function toggle(job, button) {
  const opening = job.rows.length === 1;
  button.setAttribute("aria-expanded", opening);
  if (!opening) return job.deleteRow(1);
  const cell = job.insertRow().insertCell();
  cell.className = "opened";
  cell.colSpan = [...job.rows[0].cells].filter((other) => other.offsetParent).length;
  cell.append(job.querySelector("template").content.cloneNode(true));
}

if (table) {
  table.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button?.closest("thead")) sort(button.parentElement);
    else if (button) toggle(button.closest("tbody"), button);
  });
  more.addEventListener("click", () => {
    listAll = true;
    filter();
  });
  for (const control of [search, verdict, exit]) control.addEventListener("input", filter);
  filter();
}
