// Keys, marks, local times and refreshing. Every page can be read without this file.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const main = () => document.getElementById("main");
const rows = () => all("[data-row]").filter((row) => row.checkVisibility());

let noticeTimer;
function notify(text) {
  const notice = document.getElementById("notice");
  notice.textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), 8000);
}

function localise(root) {
  for (const element of all("time", root)) {
    const time = new Date(element.dateTime);
    const format = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
    if ("seconds" in element.dataset) format.second = "2-digit";
    if (time.toDateString() !== new Date().toDateString()) Object.assign(format, { month: "short", day: "numeric" });
    element.title = element.dateTime;
    element.textContent = time.toLocaleString(undefined, format);
  }
}

// The response, or null once the person has been told what went wrong.
async function post(url, body) {
  try {
    const response = await fetch(url, { method: "POST", body });
    if (response.ok) return response;
    notify(response.status === 401 ? "You are signed out. Reload the page." : (await response.json()).error);
  } catch {
    notify("spanjudge did not answer, so nothing was done.");
  }
  return null;
}

// One after another, so that quick keys reach the store in their order.
let marking = Promise.resolve();
function mark(verdict, value) {
  marking = marking.then(async () => {
    const buttons = all(".marks button", verdict);
    const again = buttons.find((button) => button.value === value).ariaPressed === "true";
    const body = JSON.stringify({ result_id: verdict.dataset.result, right: again ? null : value === "right" });
    if (await post(verdict.dataset.marks, body)) {
      for (const button of buttons) button.ariaPressed = String(!again && button.value === value);
    }
  });
}

function parse(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  localise(page);
  return page;
}

// Replaces the content if it changed, and keeps the reader's place in it.
let shown = null;
async function refresh() {
  const response = await fetch(location.href);
  const fresh = response.ok && parse(await response.text()).getElementById("main");
  const busy = document.activeElement.matches("main input, main select") || !getSelection().isCollapsed;
  if (!fresh || busy || fresh.outerHTML === shown) return;
  shown = fresh.outerHTML;
  const focused = rows().indexOf(document.activeElement);
  const open = all("main details").map((details) => details.open);
  const folds = all("details", fresh);
  if (folds.length === open.length) folds.forEach((details, at) => (details.open = open[at]));
  main().replaceWith(fresh);
  rows()[focused]?.focus({ preventScroll: true });
}

let refreshTimer;
function keepFresh() {
  const seconds = Number(main().dataset.refresh);
  clearTimeout(refreshTimer);
  if (!seconds) return;
  refreshTimer = setTimeout(async () => {
    if (!document.hidden) await refresh().catch(() => {});
    keepFresh();
  }, seconds * 1000);
}

function move(step) {
  const listed = rows();
  const at = listed.indexOf(document.activeElement.closest("[data-row]"));
  listed[at < 0 ? 0 : Math.min(Math.max(at + step, 0), listed.length - 1)]?.focus();
}

document.addEventListener("keydown", async (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const verdict = document.activeElement.closest("[data-marks]");
  const target = all("[data-key]").find((element) => element.dataset.key === event.key);
  if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  else if (verdict && (event.key === "r" || event.key === "w")) {
    if (!event.repeat) mark(verdict, event.key === "r" ? "right" : "wrong");
  } else if (target) {
    event.preventDefault();
    await marking;
    target.matches("input") ? target.focus() : target.click();
  }
});

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (button?.closest(".marks")) mark(button.closest("[data-marks]"), button.value);
  else if (button?.dataset.post) {
    button.disabled = true;
    if (await post(button.dataset.post)) location.reload();
    else button.disabled = false;
  }
});

document.getElementById("upload")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [file] = event.target.querySelector("input").files;
  const format = file.name.toLowerCase().match(/\.(json|csv|tsv)$/)?.[1] ?? "jsonl";
  event.submitter.disabled = true;
  const response = await post(`${event.target.action}?format=${format}`, file);
  if (response) document.getElementById("compared").replaceWith(parse(await response.text()).getElementById("compared"));
  event.submitter.disabled = false;
});

// A list that is stepped through with the arrow keys waits for Enter or Apply.
let byPointer = false;
document.addEventListener("pointerdown", () => (byPointer = true));
document.addEventListener("keydown", () => (byPointer = false));
document.addEventListener("change", (event) => {
  if (byPointer && event.target.matches(".filters select")) event.target.form.requestSubmit();
});

// Empty filters stay out of the URL.
document.addEventListener("formdata", (event) => {
  for (const [name, value] of [...event.formData]) if (value === "") event.formData.delete(name);
}, true);

localise(document);
keepFresh();
if (!location.hash) {
  const first = document.querySelector("[data-first]") ?? document.querySelector("aside [data-marks]");
  first?.focus({ preventScroll: true });
}
