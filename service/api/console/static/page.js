// What every page has: swapping itself, running its forms, keeping what was typed, and long lists.

import { ROOT, ask, askForKey } from "./api.js";
import { pieces, prose } from "./wording.js";

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
export const here = () => (`${location.pathname}/`.startsWith(`${ROOT}/`) ? location.pathname.slice(ROOT.length) || "/" : location.pathname) + location.search;
let shown = here();

export function element(tag, content, className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...[content].flat());
  return made;
}

export async function fetchPage(path, options = {}) {
  const page = new DOMParser().parseFromString(await (await ask(path, options)).body.text(), "text/html");
  if (!$("main", page)) throw new Error("The server could not draw the page. Reload it.");
  if ($("#sign-in", page) && !$("#sign-in")) return askForKey();
  if ($("#sign-in", page)) throw new Error($("#sign-in .failure", page).textContent || "This key is unknown or has been revoked.");
  for (const message of $$(".prose", page)) say(message, message.textContent);
  return page;
}

export const say = (place, message) => place.replaceChildren(...prose(message));

// Swaps in a page without leaving this one, which a link cannot do with a key or a chosen file.
export async function show(path, { key, replace = path === here(), keep } = {}) {
  const next = await fetchPage(path, { key });
  if (key) sessionStorage.setItem("key", key);
  if (path !== here()) history[replace ? "replaceState" : "pushState"](null, "", ROOT + path);
  shown = here();
  document.title = next.title;
  keep?.(next);
  document.body.replaceWith(next.body);
  $("main").focus({ preventScroll: true });
  (document.getElementById(location.hash.slice(1)) ?? document.body).scrollIntoView();
  dispatchEvent(new Event("shown"));
}

// Back and Forward never show a page from memory, which may be from before a rollback or a sign-out.
addEventListener("popstate", () => here() === shown || location.reload());
addEventListener("pagehide", ({ persisted }) => (document.documentElement.hidden = persisted));
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

const running = new WeakMap();
export const abandon = (form) => running.get(form)?.abort();

// Runs what a form does, in place of what it was doing, and shows any failure in the form.
export async function attempt(form, action) {
  abandon(form);
  const run = new AbortController();
  running.set(form, run);
  form.ariaBusy = "true";
  $(".failure", form)?.replaceChildren();
  for (const field of $$("[aria-invalid]", form)) field.ariaInvalid = null;
  try {
    await action(run.signal);
  } catch (error) {
    if (!run.signal.aborted) fail(form, error.message);
  }
  if (running.get(form) !== run) return;
  form.ariaBusy = null;
  $(".progress", form)?.setAttribute("hidden", "");
}

function reveal(part) {
  for (let fold = part.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

// Selects the word at that place in the field, and shows it beside the message, as a selection is lost at the next tap.
function markPlace(field, characters, alert) {
  const start = [...field.value].slice(0, characters).join("").length;
  const [word] = field.value.slice(start).match(/^(`[^`]*`|[\p{L}\p{N}_.]+|.?)/su);
  const end = start + word.length;
  alert.append(element("pre", [field.value.slice(Math.max(start - 40, 0), start), element("mark", word || " "), field.value.slice(end, end + 40)]));
  Object.assign(field, { ariaInvalid: "true" }).focus({ preventScroll: true });
  field.setSelectionRange(start, end);
}

export function fail(form, message) {
  const named = pieces(message).filter((_, index) => index % 2).map((piece) => piece.split("=")[0]);
  for (const field of $$("[name]:enabled", form).filter((field) => named.includes(field.name))) {
    if (field.type !== "checkbox") field.ariaInvalid = "true";
    reveal(field);
  }
  const alert = $(".failure", form);
  say(alert, message);
  const [, name, position] = message.match(/^In (?:the )?`?(formula|where)`? at position (\d+)/) ?? [];
  if ($(`[name=${name}]`, form)) markPlace($(`[name=${name}]`, form), position - 1, alert);
  reveal(alert);
  alert.scrollIntoView({ block: "nearest" });
}
addEventListener("invalid", ({ target }) => reveal(Object.assign(target, { hidden: false })), true);

// A bar with no share only says that work goes on.
export function report(form, text, share) {
  const [row, status, bar] = [$(".progress", form), $(".progress [role=status]", form), $("progress", form)];
  if (status.textContent !== text) status.textContent = text;
  if (share) bar.value = share;
  else bar.removeAttribute("value");
  if (row.hidden) Object.assign(row, { hidden: false }).scrollIntoView({ block: "nearest" });
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

export function filter(input) {
  const wanted = folded(input.value.trim());
  const list = document.getElementById(input.dataset.filter);
  for (const item of $$("[data-name]", list)) item.hidden = !folded(item.dataset.name).includes(wanted);
  for (const button of $$("[data-tick=all]", input.parentElement)) button.textContent = wanted ? "Tick these" : "Tick all";
  markClipped(list.closest(".scroll"));
}

// Phones hide their scroll bars, so a box says where it has more.
export function markClipped(box) {
  const right = box.scrollWidth - box.clientWidth - box.scrollLeft > 2 ? "→" : "";
  const below = box.scrollHeight - box.clientHeight - box.scrollTop > 2 ? "↓" : "";
  box.parentElement.dataset.more = right + below;
}
export const sizes = new ResizeObserver((changes) => changes.forEach(({ target }) => markClipped(target)));
addEventListener("scroll", ({ target }) => target.matches?.(".scroll") && markClipped(target), true);
