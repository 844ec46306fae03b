// Files that are dropped or chosen: stored as a dataset, scored, recorded as actual values, or refitted on.

import { call, send } from "./api.js";
import { carryChoices, saveDraft } from "./drafts.js";
import { follow } from "./jobs.js";
import { $, $$, abandon, element, here, report, show } from "./page.js";

const stampOf = ({ name, size, lastModified }) => [name, size, lastModified].join("/");
const count = (number) => number.toLocaleString("en-US");
// The fields that have been set since their form last sent a file.
const typed = new WeakSet();

export function sendFile(form, path, signal, work, accept) {
  const given = $$("[name]", form).filter((field) => (field.type === "checkbox" ? field.checked : field.value));
  const query = new URLSearchParams(given.map((field) => [field.name, field.value]));
  for (const field of form.elements) typed.delete(field);
  const input = $("[type=file]", form);
  const { name } = input.files[0];
  $(".file-sent", form).value = stampOf(input.files[0]);
  $(".progress button", form).onclick = () => abandon(form);
  const onProgress = (share) => report(form, `${share < 1 ? "Uploading" : work} ${name}…`, share % 1);
  onProgress(0);
  return send(`${path}?${query}`, input, { signal, accept }, onProgress);
}

export const parsed = async (answer) => JSON.parse(await answer.body.text());

export async function upload(form, signal) {
  const replaced = $("#replace:checked", form)?.value;
  const { id } = await parsed(await sendFile(form, "/datasets", signal, "Reading"));
  // One that a job still needs stays, and can be deleted from its own page.
  if (replaced) await call(`/datasets/${replaced}`, { method: "DELETE" }).catch(() => {});
  const like = new URLSearchParams(location.search).get("like");
  await show(`/console/datasets/${id}${like ? `?${new URLSearchParams({ like })}` : ""}`, {
    replace: Boolean(replaced),
    // The file and its options are there, to read it differently.
    keep(page) {
      if ($("#fit") && $("#fit", page)) carryChoices($("#fit"), $("#fit", page));
      const next = $("#upload", page);
      if (!next) return;
      for (const part of ["[type=file]", ".file-sent", ".options"]) $(part, next).replaceWith($(part, form));
      $(".options", next).open = true;
    },
  });
  if (!$("#upload")) return;
  for (const next of $$("#upload, #fit")) saveDraft(next);
  // Not part of the draft: later, models may have been fitted on it.
  $("#replace").checked = true;
}

export const saveLink = (content, name) => Object.assign(element("a", `Download ${name}`), { href: URL.createObjectURL(content), download: name });
export const stemOf = (form) => $(".file-sent", form).value.split("/")[0].replace(/(.)\.[^.]*$/, "$1");

export function emptiedOutput(form) {
  URL.revokeObjectURL($("output a", form)?.href);
  $("output", form).replaceChildren();
  return $("output", form);
}

export async function score(form, signal) {
  const output = emptiedOutput(form);
  const answer = await sendFile(form, "/predict/batch", signal, "Scoring");
  const link = saveLink(answer.body, `${stemOf(form)}-scored.csv`);
  const [rows, failed, outside] = ["Rows", "Failed-Rows", "Extrapolated-Rows"].map((count) => Number(answer.header(`Fitline-${count}`)));
  output.append(element("strong", link), element("span", `${count(rows - failed)} of ${count(rows)} rows scored`, "quiet"));
  if (failed) output.append(element("span", `Rows without a prediction: ${failed}. The file's error column says why.`, "notice"));
  if (outside) output.append(element("span", `Rows unlike those that the model was fitted on: ${outside}.`, "notice"));
}

export async function sendActuals(form, signal) {
  const { rows, rows_dropped, rows_excluded } = await parsed(await sendFile(form, `/models/${form.dataset.model}/actuals`, signal, "Scoring"));
  const [name] = $(".file-sent", form).value.split("/");
  await show(here());
  const excluded = rows_excluded ? ` The model's condition on rows left out ${count(rows_excluded)} more.` : "";
  $("#receipt").textContent = `${name}: ${count(rows)} of ${count(rows + rows_dropped)} rows were scored and recorded.${excluded}`;
  $("#performance").scrollIntoView();
}

// The button names a dataset that is there. Otherwise the file becomes one, which goes again if the refit is refused.
export async function refit(form, signal, button) {
  const dataset = button?.value || (await parsed(await sendFile(form, "/datasets", signal, "Reading"))).id;
  const submitted = call(`/models/${form.dataset.model}/refit`, { method: "POST", body: { dataset } }).catch(async (error) => {
    if (!button?.value) await call(`/datasets/${dataset}`, { method: "DELETE" });
    throw error;
  });
  await follow(form, submitted);
}

export function fileChosen(input) {
  const { form, files } = input;
  if (!files.length) return;
  const earlier = $(".file-sent", form).value;
  const changed = earlier && earlier !== stampOf(files[0]);
  // Options that settled one file would misread another. In a corrected one, rows may have moved. Neither replaces a dataset.
  const outdated = $$(`#replace, ${earlier.split("/")[0] === files[0].name ? "[name=skip_rows]" : ".options [name]"}`, form);
  for (const field of outdated.filter((field) => changed && !typed.has(field))) field[field.type === "checkbox" ? "checked" : "value"] = "";
  // Otherwise, with the options open, the user is about to set them.
  if (changed || !$(".options", form).open) form.requestSubmit();
}

addEventListener("input", ({ target }) => typed.add(target));
// Choosing the same file again, once it has been corrected, would otherwise be no change.
addEventListener("click", ({ target }) => {
  if (target.type === "file" && !target.form.ariaBusy) target.value = "";
});
addEventListener("dragover", (event) => $(".drop") && event.preventDefault());
addEventListener("drop", (event) => {
  // A file that misses every form is never taken for actual values, or refitted on.
  const form = event.target.closest("form:has([type=file])") ?? $("#upload, #score, #plan");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  if (!form) return;
  const input = $("[type=file]", form);
  input.files = event.dataTransfer.files;
  input.closest("details")?.setAttribute("open", "");
  input.dispatchEvent(new Event("change", { bubbles: true }));
});
