// Files that are dropped or chosen: stored as a dataset, scored, or recorded as actual values.

import { call, send } from "./api.js";
import { $, $$, abandon, element, here, report, saveDraft, show } from "./page.js";

const stampOf = ({ name, size, lastModified }) => [name, size, lastModified].join("/");

function sendFile(form, path, signal, work) {
  const given = $$("[name]", form).filter((field) => (field.type === "checkbox" ? field.checked : field.value));
  const query = new URLSearchParams(given.map((field) => [field.name, field.value]));
  const input = $("[type=file]", form);
  const { name } = input.files[0];
  $(".file-sent", form).value = stampOf(input.files[0]);
  $(".progress button", form).onclick = () => abandon(form);
  const onProgress = (share) => report(form, `${share < 1 ? "Uploading" : work} ${name}…`, share % 1);
  onProgress(0);
  return send(`${path}?${query}`, input, signal, onProgress);
}

export async function upload(form, signal) {
  const replaced = $("#replace:checked", form)?.value;
  const { id } = JSON.parse(await (await sendFile(form, "/datasets", signal, "Reading")).body.text());
  // One that a job still needs stays, and can be deleted from its own page.
  if (replaced) await call(`/datasets/${replaced}`, { method: "DELETE" }).catch(() => {});
  await show(`/console/datasets/${id}`, {
    replace: Boolean(replaced),
    // The file and its options are there, to read it differently.
    keep(page) {
      const next = $("#upload", page);
      if (!next) return;
      for (const part of ["[type=file]", ".file-sent", ".options"]) $(part, next).replaceWith($(part, form));
      $(".options", next).open = true;
    },
  });
  if (!$("#upload")) return;
  saveDraft($("#upload"));
  // Not part of the draft: later, models may have been fitted on it.
  $("#replace").checked = true;
}

export async function score(form, signal) {
  const output = $("output", form);
  URL.revokeObjectURL($("a", output)?.href);
  output.replaceChildren();
  const answer = await sendFile(form, "/predict/batch", signal, "Scoring");
  const name = `${$(".file-sent", form).value.split("/")[0].replace(/(.)\.[^.]*$/, "$1")}-scored.csv`;
  const link = Object.assign(element("a", `Download ${name}`), { href: URL.createObjectURL(answer.body), download: name });
  const [rows, failed, outside] = ["Rows", "Failed-Rows", "Extrapolated-Rows"].map((count) => Number(answer.header(`Fitline-${count}`)));
  output.append(element("strong", link), element("span", `${(rows - failed).toLocaleString("en-US")} of ${rows.toLocaleString("en-US")} rows scored`, "quiet"));
  if (failed) output.append(element("span", `Rows without a prediction: ${failed}. The file's error column says why.`, "notice"));
  if (outside) output.append(element("span", `Rows unlike those that the model was fitted on: ${outside}.`, "notice"));
}

export async function sendActuals(form, signal) {
  await sendFile(form, `/models/${form.dataset.model}/actuals`, signal, "Scoring");
  await show(here());
  $("#performance")?.scrollIntoView();
}

export function fileChosen(input) {
  const { form, files } = input;
  if (!files.length) return;
  const earlier = $(".file-sent", form).value;
  const changed = earlier && earlier !== stampOf(files[0]);
  // Options that settled one file would misread another, which replaces nothing. In a corrected one, rows may have moved.
  const outdated = earlier.split("/")[0] === files[0].name ? "[name=skip_rows]" : ".options [name], #replace";
  for (const field of changed ? $$(outdated, form) : []) field[field.type === "checkbox" ? "checked" : "value"] = "";
  // Otherwise, with the options open, the user is about to set them.
  if (changed || !$(".options", form).open) form.requestSubmit();
}

// Choosing the same file again, once it has been corrected, would otherwise be no change.
addEventListener("click", ({ target }) => {
  if (target.type === "file" && !target.form.ariaBusy) target.value = "";
});
addEventListener("dragover", (event) => $(".drop") && event.preventDefault());
addEventListener("drop", (event) => {
  const input = $("[type=file]", event.target.closest("form:has([type=file])") ?? document);
  if (!input || !event.dataTransfer.files.length) return;
  event.preventDefault();
  input.files = event.dataTransfer.files;
  input.closest("details")?.setAttribute("open", "");
  input.dispatchEvent(new Event("change", { bubbles: true }));
});
