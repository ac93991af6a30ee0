"use strict";
const SEVERITIES = ["", "low", "medium", "high", "critical"];
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const controls = ["search", "severity", "decider"].map(byId);
const [search, severity, decider] = controls;

const isGraveEnough = (element) =>
  SEVERITIES.indexOf(element.dataset.severity ?? "") >= SEVERITIES.indexOf(severity.value);

// A node stays if its whole path has the words, or if one below it stays.
function filterTree(list, above, hasWords) {
  let isAnyShown = false;
  for (const node of list.children) {
    const details = node.querySelector(":scope > details");
    const name = node.querySelector("code")?.textContent ?? "";
    const path = above ? `${above.replace(/\/$/, "")}/${name}` : name;
    const label = (details?.firstElementChild ?? node).textContent;
    const leadsOn = details && filterTree(details.lastElementChild, path, hasWords);
    node.hidden = !(leadsOn || (isGraveEnough(node) && hasWords(`${path} ${label}`)));
    if (leadsOn && (search.value || severity.value)) details.open = true;
    isAnyShown ||= !node.hidden;
  }
  return isAnyShown;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const hasWords = (text) => words.every((word) => text.toLowerCase().includes(word));
  for (const item of all(".item")) {
    const isDecided = !decider.value || (item.dataset.decider ?? decider.value) === decider.value;
    item.hidden = !(isDecided && isGraveEnough(item) && hasWords(item.textContent));
  }
  for (const tree of all(".tree")) filterTree(tree, "", hasWords);
  const shown = (kind) => `${all(`.${kind}:not([hidden])`).length} of ${all(`.${kind}`).length} ${kind}s`;
  const isFiltered = controls.some((control) => control.value);
  byId("hidden").value = isFiltered ? `Showing ${shown("finding")} and ${shown(byId("calls") ? "call" : "session")}.` : "";
}

function clear() {
  for (const control of controls) control.value = "";
  filter();
}

function reveal() {
  const target = byId(location.hash.slice(1));
  if (!target?.matches(".item")) return;
  if (target.hidden) clear();
  if (target.matches("details")) target.open = true;
  else target.tabIndex = -1;
  (target.querySelector(":scope > summary") ?? target).focus({ preventScroll: true });
  target.scrollIntoView();
}

function step(by) {
  const findings = all(".finding:not([hidden])");
  const at = findings.findIndex((finding) => location.hash === `#${finding.id}`);
  const next = findings[at < 0 ? 0 : at + by];
  if (next) location.replace(`#${next.id}`);
}

for (const control of controls) control.addEventListener("input", filter);
addEventListener("hashchange", reveal);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    clear();
    search.blur();
  }
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = { "/": () => search.focus(), j: () => step(1), k: () => step(-1) }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
});
byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const isDark = root.className ? root.className === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.className = isDark ? "light" : "dark";
});

let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = all("details:not([open]):not(.call)");
  for (const details of openedForPrint) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of openedForPrint) details.open = false;
});

byId("controls").hidden = byId("keys").hidden = false;
reveal();
