// The fit form, and jobs as they run.

import { ask, call, pause } from "./api.js";
import { $, $$, element, fail, fetchPage, report, saveDraft, show } from "./page.js";
import { prose } from "./wording.js";

// Some fields have the names of a form's own properties.
const field = (name) => $(`#fit [name="${name}"]`);
const ticked = (name) => $$(`#fit [name=${name}]:checked:enabled`).map((box) => box.value);
const chosen = (name) => $$(`#fit select[name=${name}]:enabled`).map((select) => select.value).filter(Boolean);

function valueOf(input) {
  if (input.type === "checkbox") return input.checked;
  if (input.type === "number") return input.valueAsNumber;
  if (input.dataset.json === "names" && !input.value.startsWith("[")) return input.value.split(",").map((name) => name.trim());
  try {
    return "json" in input.dataset ? JSON.parse(input.value) : input.value;
  } catch {
    throw new Error(`\`${input.name}\` must be JSON, such as {"x": 1}.`);
  }
}

function fitRequest(form) {
  // Until the user ticks for themselves, the API chooses, and the model says what it left out.
  const request = $("#own-features:enabled")?.value ? { features: [] } : {};
  for (const input of $$("[name]:enabled", form).filter((input) => input.value !== "")) {
    const [outer, inner] = input.name.split(".");
    if (!("list" in input.dataset)) request[outer] = inner ? { ...request[outer], [inner]: valueOf(input) } : valueOf(input);
    else if (input.checked && (outer !== "features" || request.features)) (request[outer] ??= []).push(input.value);
  }
  if (request.time && !request.features?.length) delete request.features;
  return request;
}

// Shows the parts that apply, and returns the columns that have another role than that of a feature.
function arrange(form) {
  const state = [`solver=${field("solver").value}`, $("#use-formula").checked ? "formula" : "columns"];
  if (field("validation").value !== "null") state.push("validation");
  if (field("time").value) state.push("time");
  for (const part of $$("[data-when]", form)) part.hidden = !state.includes(part.dataset.when);
  for (const input of $$("[name], #own-features", form)) input.disabled = Boolean(input.closest("[data-when][hidden]"));
  const taken = [...["weights", "time"].flatMap(chosen), ...["absorb", "group_by"].flatMap(ticked)];
  for (const box of $$("[name=features]", form)) box.disabled ||= [field("target").value, ...taken].includes(box.value);
  return taken;
}

const KNOWN_AHEAD = { features: [], warnings: [{ message: "A forecast needs its features ahead of time, so tick only those that you will know." }] };

async function tickDefaults(taken) {
  const [boxes, clusters] = [$("#features"), $('#fit [name="options.cluster"]:enabled')?.value.match(/[^,"[\]\s][^,"[\]]*/g) ?? []];
  const query = new URLSearchParams([
    ["target", field("target").value],
    ["missing", JSON.parse(field("missing").value)],
    ...taken.map((name) => ["exclude", name]),
    ...$$("input", boxes).filter((box) => clusters.includes(box.value)).map((box) => ["exclude", box.value]),
    ...ticked("categorical").map((name) => ["categorical", name]),
  ]);
  const asked = $("#own-features").value || $("#use-formula").checked ? "" : String(query);
  $("[data-tick=default]").hidden = !$("#own-features").value;
  if (boxes.dataset.asked === asked) return;
  boxes.dataset.asked = asked;
  boxes.inert = Boolean(asked);
  if (!asked) return;
  const path = `/datasets/${field("dataset").value}/features?${query}`;
  const { features, warnings } = field("time").value ? KNOWN_AHEAD : await call(path).catch((error) => ({ features: [], warnings: [error] }));
  if (boxes.dataset.asked !== asked) return;
  for (const box of $$("input", boxes)) box.checked = features.includes(box.value);
  $("#left-out").replaceChildren(...warnings.map(({ message }) => element("li", prose(message))));
  boxes.inert = false;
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

export function adjustFit(form, changed) {
  if (changed?.name === "features") $("#own-features").value = "yes";
  if (changed?.id === "use-formula" && !field("formula").value) {
    const target = field("target").selectedOptions[0].dataset.term;
    const terms = $$("[name=features]:checked:enabled", form).map((box) => box.dataset.term);
    if (field("time").value) terms.unshift(`lag(${target}, 1)`);
    field("formula").value = `${target} ~ ${(terms.length <= 12 && terms.join(" + ")) || "."}`;
  }
  tickDefaults(arrange(form));
  checkName();
}

export function tick(form, which) {
  for (const box of $$("label:not([hidden]) > [name=features]", form)) box.checked = which === "all";
  $("#own-features").value = which === "default" ? "" : "yes";
  adjustFit(form);
  saveDraft(form);
}

export const cancelJob = (id) => call(`/jobs/${id}/cancel`, { method: "POST" });

export async function fit(form) {
  const [body, cancel] = [fitRequest(form), $(".progress button", form)];
  report(form, "Sending…");
  const submitted = call("/models", { method: "POST", body });
  cancel.onclick = () => submitted.then(({ id }) => cancelJob(id)).catch((error) => fail(form, error.message));
  for (let job = await submitted; form.isConnected; job = await call(`/jobs/${job.id}?wait=0.5`, { patient: true })) {
    if (job.status === "succeeded") return show(`/console/models/${job.model}@${job.version}`);
    if (job.error || job.status === "cancelled") throw new Error(job.error?.detail ?? "It was cancelled.");
    report(form, job.status === "queued" ? "Waiting for a worker…" : `Running${job.stage ? `: ${job.stage}` : ""}…`, job.progress);
  }
}

// Rows keep their places and their buttons, so that a tap never lands on another job.
export async function watchJobs(list) {
  for (let rows; list.isConnected && (rows = $$("[data-pending]", list)).length; await pause(1)) {
    const news = await fetchPage(`/console/jobs?${rows.map((row) => `id=${row.dataset.pending}`).join("&")}`, { patient: true });
    for (const row of rows) {
      const next = news.getElementById(row.id);
      if (next?.dataset.pending) $(".state", row).replaceWith($(".state", next));
      else if (next) row.replaceWith(next);
    }
  }
}
