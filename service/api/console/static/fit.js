// The fit form: which of its parts apply, and the request that it makes.

import { ask, call } from "./api.js";
import { saveDraft } from "./drafts.js";
import { follow } from "./jobs.js";
import { $, $$, attempt, element, say } from "./page.js";
import { prose } from "./wording.js";

// A formula with more terms than this says `.`, where that means the same.
const MOST_TERMS_SPELLED = 12;
// Settles once the default features are ticked.
let ticking;

// Some fields have the names of a form's own properties.
const field = (name) => $(`#fit [name="${name}"]`);
const ticked = (name) => $$(`#fit [name=${name}]:checked:enabled`).map((box) => box.value);
const chosen = (name) => $$(`#fit select[name=${name}]:enabled`).map((select) => select.value).filter(Boolean);
const unusable = () => $$("#fit [data-unusable]").map(({ dataset }) => dataset.unusable);
const forecasts = () => ticked("kind")[0] === "forecast";
const findsCurves = () => ticked("kind")[0] === "curves";
const solver = () => (findsCurves() ? "additive" : field("solver").value);
const items = (text) => text.split(",").map((item) => item.trim());

// Such as `tv: 0 to 5, radio: 0 to` or `x: 0.5`. An end that is left out is null.
function numbersByName(input) {
  const entries = input.value.split(/,(?![^(]*\))/).map((item) => {
    const [, name, numbers] = item.match(/^\s*(\S.*?)\s*:([^:]*)$/) ?? [];
    const ends = numbers?.split("to").map((end) => (end.trim() ? Number(end) : null));
    if (ends?.length !== input.placeholder.split(" to ").length || ends.some(Number.isNaN)) {
      throw new Error(`Write \`${input.name}\` as “${input.placeholder}”, with commas between several.`);
    }
    return [name, ends.length > 1 ? ends : ends[0]];
  });
  return Object.fromEntries(entries);
}

function valueOf(input) {
  if (input.type === "checkbox") return input.checked;
  if (input.type === "number") return input.valueAsNumber;
  if (input.dataset.json === "array") return items(input.value);
  if (input.dataset.json === "object") return numbersByName(input);
  return "json" in input.dataset ? JSON.parse(input.value) : input.value;
}

function fitRequest(form) {
  // Until the user ticks for themselves, the API chooses, and says what it left out. For a series it would choose none.
  const request = $("#own-features:enabled") && ($("#own-features").value || forecasts()) ? { features: [] } : {};
  for (const input of $$("[name]:enabled:not([name=kind])", form).filter((input) => input.value !== "")) {
    const [outer, inner] = input.name.split(".");
    if (!("list" in input.dataset)) request[outer] = inner ? { ...request[outer], [inner]: valueOf(input) } : valueOf(input);
    else if (input.checked && (outer !== "features" || request.features)) (request[outer] ??= []).push(input.value);
  }
  if ($("#own-features:enabled") && !request.features && unusable().length) request.exclude = unusable();
  // A code that is a category by default is one only as a feature.
  const unused = JSON.parse($("#default-categories").value).filter((name) => !request.features?.includes(name));
  request.categorical &&= request.categorical.filter((name) => !unused.includes(name));
  if (forecasts()) request.time = chosen("time").length > 1 ? chosen("time") : chosen("time")[0];
  if (forecasts() && !request.features?.length) delete request.features;
  if (!request.pool) delete request.pool;
  return { ...request, solver: solver() };
}

// Shows the parts whose `data-when` holds, where `!word` is a word that does not. Returns the columns that have
// another role than that of a feature.
function arrange(form) {
  const state = [`solver=${solver()}`, $("#use-formula").checked ? "formula" : "columns", ...ticked("kind")];
  if (field("validation").value !== "null") state.push("validation");
  if (forecasts()) state.push(JSON.parse(field("aggregate").value));
  const holds = (word) => (word[0] === "!" ? !state.includes(word.slice(1)) : state.includes(word));
  for (const part of $$("[data-when]", form)) part.hidden = !part.dataset.when.split(" ").every(holds);
  for (const input of $$("[name], #own-features", form)) input.disabled = Boolean(input.closest("[data-when][hidden]"));
  const taken = [...["weights", "time"].flatMap(chosen), ...["absorb", "group_by"].flatMap(ticked)];
  for (const box of $$("[name=features]", form)) box.disabled ||= [field("target").value, ...taken].includes(box.value);
  return taken;
}

function countTicks() {
  for (const count of $$("#fit [data-count]")) {
    const name = count.dataset.count;
    count.textContent = `${ticked(name).length} of ${$$(`#fit [name=${name}]:enabled`).length} ticked`;
  }
}

async function tickDefaults(taken) {
  const [boxes, clusters] = [$("#features"), items($('#fit [name="options.cluster"]:enabled')?.value ?? "")];
  // Numbers that were ticked as categories by default, and not by the user.
  const codes = JSON.parse($("#default-categories").value);
  const query = new URLSearchParams([
    ["target", field("target").value],
    ["solver", findsCurves() ? "additive" : "auto"],
    ["missing", JSON.parse(field("missing").value)],
    ...(field("where").value ? [["where", field("where").value]] : []),
    ...[...taken, ...unusable()].map((name) => ["exclude", name]),
    ...$$("input", boxes).filter((box) => clusters.includes(box.value)).map((box) => ["exclude", box.value]),
    ...ticked("categorical").filter((name) => !codes.includes(name)).map((name) => ["categorical", name]),
  ]);
  const asked = $("#own-features").value || $("#use-formula").checked ? "" : String(query);
  $("[data-tick=default]").hidden = !$("#own-features").value;
  if (boxes.dataset.asked === asked) return;
  boxes.dataset.asked = asked;
  boxes.inert = Boolean(asked);
  if (!asked) return;
  const path = `/datasets/${field("dataset").value}/features?${query}`;
  const { features, categorical, warnings } = await call(path).catch((error) => ({ features: ticked("features"), categorical: codes, warnings: [error] }));
  if (boxes.dataset.asked !== asked || !boxes.isConnected) return;
  for (const box of $$("input", boxes)) box.checked = features.includes(box.value);
  const own = query.getAll("categorical");
  for (const box of $$("#fit [name=categorical]")) box.checked = [...own, ...categorical].includes(box.value);
  $("#default-categories").value = JSON.stringify(categorical.filter((name) => !own.includes(name)));
  $("#left-out").replaceChildren(...warnings.map(({ message }) => element("li", prose(message))));
  boxes.inert = false;
  countTicks();
}

async function checkName() {
  const [input, note] = [field("name"), $("#name-note")];
  const name = input.value;
  if (note.dataset.name === name) return;
  Object.assign(note, { textContent: "" }).dataset.name = name;
  const answer = input.validity.valid && (await ask(`/models/${name}/versions?limit=1`));
  if (answer.status !== 200) return;
  const [{ version, target }] = JSON.parse(await answer.body.text()).items;
  if (input.value !== name) return;
  note.textContent = `This name is in use: its version ${version} predicts ${target}. The fit becomes its next version, and may replace the live one.`;
}

// An option holds for every solver that has it, and the form says where the chosen one has not.
function shareOptions(changed) {
  const options = $$('#fit [name^="options."]');
  for (const other of options.filter(({ name }) => name === changed?.name)) other.value = changed.value;
  const names = (fields) => fields.filter(({ value }) => value).map(({ name }) => `\`${name}\``);
  const taken = names(options.filter(({ disabled }) => !disabled));
  const lost = new Set(names(options).filter((name) => !taken.includes(name)));
  say($("#options-note"), lost.size ? `This solver does not take ${[...lost].join(" or ")}, so the fit goes without.` : "");
}

// The formula that says what the columns' fields do. They must still be enabled.
function formulaOfColumns() {
  const [target, categories, degree] = [field("target").selectedOptions[0].dataset.term, ticked("categorical"), field("degree").valueAsNumber];
  const boxes = $$("#fit [name=features]:checked:enabled");
  const plain = boxes.map(({ value, dataset }) => (categories.includes(value) ? `C(${dataset.term})` : dataset.term));
  const curved = boxes.filter(({ value, dataset }) => degree > 1 && !findsCurves() && "curves" in dataset && !categories.includes(value));
  const isDefault = !($("#own-features").value || categories.length || forecasts());
  let terms = isDefault && plain.length > MOST_TERMS_SPELLED ? ["."] : plain;
  if (field("interactions").checked && !findsCurves() && plain.length > 1) terms = [`(${terms.join(" + ")})^2`];
  terms = [...(forecasts() ? [`lag(${target}, 1)`] : []), ...terms, ...curved.map(({ dataset }) => `poly(${dataset.term}, ${degree})`)];
  return `${target} ~ ${terms.join(" + ") || (isDefault ? "." : "1")}${field("intercept").checked ? "" : " - 1"}`;
}

// Hourly rows and those of several groups share their days too, so this is an offer and no default.
export function offerSum() {
  if (!$("#transactions")) return;
  const { rowsPerDay } = $$("[data-range]").find((cell) => cell.dataset.range === field("time").value)?.dataset ?? {};
  const crowded = rowsPerDay > 1.5 && !ticked("group_by").length;
  $("#transactions").hidden = !(crowded || $("#transactions").dataset.repeated) || field("aggregate").value !== "null";
}

// What describes one transaction is seldom known for a day ahead, so the features start unticked.
export function sumBy(form, step) {
  field("aggregate").value = '"sum"';
  field("step").value = step;
  $(".failure", form).replaceChildren();
  tick(form, "none");
}

export function adjustFit(form, changed) {
  const untickedCode = changed?.name === "categorical" && JSON.parse($("#default-categories").value).includes(changed.value);
  if (changed?.name === "features" || untickedCode) $("#own-features").value = "yes";
  if (changed?.closest("[data-when~=columns]") || (changed?.name === "kind" && !$("#use-formula").checked)) $("#columns-changed").value = "yes";
  // A formula that was typed stays, unless the columns have been changed since.
  if (changed?.id === "use-formula" && changed.checked && ($("#columns-changed").value || !field("formula").value)) {
    field("formula").value = formulaOfColumns();
    $("#columns-changed").value = "";
  }
  const taken = arrange(form);
  shareOptions(changed);
  // A condition takes a pass over the rows, so it counts only once it has been typed.
  if (changed?.name !== "where") ticking = Promise.all([ticking, tickDefaults(taken)]);
  countTicks();
  offerSum();
  checkName();
}

// A search narrows what is ticked, but never what is unticked: a tick that is out of sight would be fitted unseen.
export function tick(form, which) {
  for (const box of $$("[name=features]", form)) box.checked = which === "all" && (box.checked || !box.parentElement.hidden);
  $("#own-features").value = which === "default" ? "" : "yes";
  $("#columns-changed").value = "yes";
  adjustFit(form);
  saveDraft(form);
}

export async function fit(form) {
  if (forecasts()) await ticking;
  await follow(form, call("/models", { method: "POST", body: fitRequest(form) })).catch((error) => {
    if (error.code === "repeated_time") $("#transactions").dataset.repeated = "yes";
    offerSum();
    throw error;
  });
}

// After a reload, the form goes on with the fit that it had sent.
export function resumeFit(form) {
  const running = $$("#jobs [data-pending]").find((row) => row.dataset.model === field("name").value);
  if (running) attempt(form, () => follow(form, call(`/jobs/${running.dataset.pending}`)));
}
