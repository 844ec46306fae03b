// The server draws the pages; these scripts send their forms to the API. This one ties events to them.

import { ROOT, call } from "./api.js";
import { restoreDraft, saveDraft } from "./drafts.js";
import { compare, describeEffects } from "./effects.js";
import { fileChosen, refit, score, sendActuals, upload } from "./files.js";
import { adjustFit, fit, offerSum, resumeFit, sumBy, tick } from "./fit.js";
import { adjustForecast, forecast, forecastFile, startForecast } from "./forecast.js";
import { cancelJob, watchJobs } from "./jobs.js";
import { drawPlots, find, makeLive, predict } from "./model.js";
import { $, $$, abandon, attempt, filter, here, say, show, sizes } from "./page.js";

const actions = {
  compare,
  find,
  fit,
  forecast,
  forecastFile,
  makeLive,
  predict,
  refit,
  score,
  sendActuals,
  upload,
  cancel: (form) => cancelJob(form.dataset.pending),
  signIn: (form) => show(here(), { key: $("input", form).value.trim() }),
  signOut() {
    sessionStorage.clear();
    location.assign(`${ROOT}/`);
  },
  async delete(form) {
    await call(form.dataset.path, { method: "DELETE" });
    await show("/", { replace: true });
  },
};
// These take the place of a call that is under way; any other waits for it.
const REPEATABLE = [compare, find, forecast, forecastFile, predict, score, sendActuals, upload];

// A dataset's description has the ranges of its numbers; those of dates take a pass over the rows.
async function fillRanges(table) {
  const { rows, columns } = await call(table.dataset.profile).catch(() => ({ columns: [] }));
  for (const cell of $$("[data-range]", table)) {
    const column = columns.find(({ name }) => name === cell.dataset.range);
    if (!column?.minimum) continue;
    cell.textContent = `${column.minimum} to ${column.maximum}`;
    cell.dataset.rowsPerDay = rows / (1 + (Date.parse(column.maximum) - Date.parse(column.minimum)) / 86_400_000);
  }
  offerSum();
}

function start() {
  sizes.disconnect();
  for (const box of $$(".scroll")) sizes.observe(box);
  for (const form of $$("[data-draft]")) restoreDraft(form);
  for (const form of $$("#fit")) {
    adjustFit(form);
    resumeFit(form);
  }
  if ($("#forecast")) startForecast($("#forecast"));
  $("[data-action=find]")?.requestSubmit();
  if ($("#jobs")) watchJobs($("#jobs"));
  if ($("[data-range]")) fillRanges($("[data-profile]"));
  if ($("#effects[data-source]")) describeEffects($("#effects"));
  drawPlots();
}

addEventListener("shown", start);
addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  // Not `form.dataset`, which a field of that name hides.
  const action = actions[form.getAttribute("data-action")];
  if (!form.ariaBusy || REPEATABLE.includes(action)) attempt(form, (signal) => action(form, signal, event.submitter));
});
addEventListener("input", ({ target }) => {
  const { form } = target;
  if (target.dataset.filter) filter(target);
  if (form?.matches("#fit")) adjustFit(form, target);
  if (form?.matches("[data-action=find]")) form.requestSubmit();
  if (form?.matches("#forecast")) adjustForecast(form);
  if (form?.matches("[data-draft]:not(#upload)")) saveDraft(form);
  if (form?.matches("#predict, #scenarios")) {
    abandon(form);
    for (const answer of $$("output, .failure", form)) answer.replaceChildren();
  }
});
addEventListener("change", ({ target }) => {
  if (target.type === "file") fileChosen(target);
  if (target.name === "where") adjustFit(target.form);
});
addEventListener("click", ({ target }) => {
  if (target.dataset.tick) tick(target.form, target.dataset.tick);
  if (target.dataset.sumBy) sumBy(target.form, target.dataset.sumBy);
});
addEventListener("toggle", drawPlots, true);

for (const message of $$(".prose")) say(message, message.textContent);
const signIn = $("#sign-in");
if (signIn && sessionStorage.getItem("key")) await attempt(signIn, () => show(here()));
if (!signIn) start();
else if (signIn.isConnected) {
  if (sessionStorage.getItem("refused")) say($(".failure", signIn), sessionStorage.getItem("refused"));
  for (const item of ["key", "refused"]) sessionStorage.removeItem(item);
  signIn.hidden = false;
  $("input", signIn).focus();
}
