// What was typed in a form, kept over a reload, a step back, or a new reading of the file.

import { newId } from "./api.js";
import { $, $$ } from "./page.js";

// A form's draft belongs to this step of the history, unless `data-draft` names another owner.
function draftKey(form) {
  if (!history.state) history.replaceState(newId(), "");
  return `draft ${form.getAttribute("data-draft") || history.state} ${form.getAttribute("id")}`;
}

function* draftParts(form) {
  for (const field of $$("input:not([type=file], [data-filter], [data-fixed]), select, textarea", form)) {
    const ticks = ["checkbox", "radio"].includes(field.type);
    const own = field.id || field.name || field.dataset.feature || field.ariaLabel || field.className;
    yield [[field.closest("[data-when]")?.dataset.when, own, ticks && field.value].join(), field, ticks ? "checked" : "value"];
  }
  for (const fold of $$("details", form)) yield [$("summary", fold).textContent, fold, "open"];
}

const offers = (part, value) => !part.options || [...part.options].some((option) => option.value === value);

function fill(form, entries) {
  const draft = new Map(entries);
  for (const [name, part, property] of draftParts(form)) {
    if (draft.has(name) && offers(part, draft.get(name))) part[property] = draft.get(name);
  }
}

const entriesOf = (parts) => parts.map(([name, part, property]) => [name, part[property]]);
export const saveDraft = (form) => sessionStorage.setItem(draftKey(form), JSON.stringify(entriesOf([...draftParts(form)])));
export const restoreDraft = (form) => fill(form, JSON.parse(sessionStorage.getItem(draftKey(form))));

// A hidden field has no default but its value.
function isChosen([, part, property]) {
  if (part.options) return part.selectedIndex !== Math.max([...part.options].findIndex((option) => option.defaultSelected), 0);
  return part.type === "hidden" || part[property] !== (property === "value" ? part.defaultValue : part.defaultChecked);
}

// The other form keeps its own defaults where the user has chosen nothing.
export const carryChoices = (form, other) => fill(other, entriesOf([...draftParts(form)].filter(isChosen)));
