// The forecast form: a row for each step, in which inputs are typed, and a chart that follows them.

import { call, download, pause } from "./api.js";
import { forecastChart } from "./chart.js";
import { restoreDraft, saveDraft } from "./drafts.js";
import { emptiedOutput, parsed, saveLink, sendFile, stemOf } from "./files.js";
import { $, $$, element, markClipped } from "./page.js";
import { figure, notices } from "./wording.js";

// More fields than this would make the page slow. Later steps keep the values that stand for every step.
const MOST_STEP_FIELDS = 2000;

const held = (form) => $$("[data-feature]", form);
const varying = (form) => held(form).filter((field) => !("key" in field.dataset));
const rowsOf = (form) => [...$("#steps tbody", form).rows];
const fieldsOf = (row) => $$("input, select", row);

// A copy of the field for every step. Left empty, it stands for that one's value.
function stepField(source, step) {
  // Any text is taken, as a field for numbers would drop a pasted `1,200` unseen. The API reads it.
  const field = document.createElement(source.options ? "select" : "input");
  if (source.options) field.append(new Option(), ...[...source.options].map(({ value }) => new Option(value, value)));
  return Object.assign(field, { ariaLabel: `${source.dataset.feature}, step ${step + 1}` });
}

// Rows past the horizon are only hidden, so that what was typed in them is there when it grows again.
function arrangeSteps(form) {
  const [body, sources, horizon] = [$("#steps tbody", form), varying(form), $("#horizon").valueAsNumber];
  for (let step = body.rows.length; step < horizon; step++) {
    const fields = sources.map((source) => element("td", step * sources.length < MOST_STEP_FIELDS ? stepField(source, step) : ""));
    const bounds = form.dataset.interval ? ["", ""] : [];
    body.append(element("tr", [element("td", `step ${step + 1}`), element("td", "", "number"), ...fields, ...bounds.map((text) => element("td", text, "number"))]));
  }
  for (const [step, row] of rowsOf(form).entries()) {
    row.hidden = step >= horizon;
    for (const [at, field] of fieldsOf(row).entries()) {
      if (field.options) field.options[0].label = `(${sources[at].value})`;
      else field.placeholder = sources[at].value;
    }
  }
}

function forecastRequest(form) {
  const everyStep = Object.fromEntries(held(form).map((field) => [field.dataset.feature, field.value]));
  const names = varying(form).map((field) => field.dataset.feature);
  const own = (row) => Object.fromEntries(fieldsOf(row).map((field, at) => [names[at], field.value]).filter(([, value]) => value));
  const rows = rowsOf(form).filter((row) => !row.hidden).map((row) => ({ ...everyStep, ...own(row) }));
  return { model: form.dataset.model, interval: form.dataset.interval, rows };
}

function closeUp(series, withPast, width) {
  const { target, past } = $("#forecast").dataset;
  const chart = forecastChart(series, withPast ? JSON.parse(past).slice(-Math.max(series.times.length, 7)) : [], width, `The forecast of ${target}`);
  if (!series.total) return [chart];
  const [sum, lower, upper] = ["prediction", "lower", "upper"].map((end) => figure(series.total[end], series.total.upper - series.total.lower));
  return [chart, element("p", ["The expected total of these steps is ", element("b", sum), `, or ${lower} to ${upper} with 95% probability.`], "total")];
}

function showForecast(form, answer) {
  const { times, predictions, lower, upper, totals, warnings } = answer;
  for (const [step, row] of rowsOf(form).slice(0, times.length).entries()) {
    const figures = [predictions, lower, upper].filter(Boolean).map((values) => figure(values[step], lower && upper[0] - lower[0]));
    for (const [at, cell] of [row.cells[0], ...$$(".number", row)].entries()) cell.textContent = [times[step], ...figures][at];
  }
  // The past is that of the group which the page opened with.
  const sameGroup = held(form).every((field) => !("key" in field.dataset) || field.value === field.dataset.key);
  $("#close-up").replaceChildren(...closeUp({ ...answer, total: totals?.[0] }, sameGroup, form.clientWidth));
  $("output", form).replaceChildren(...notices(warnings));
  markClipped($("#steps").parentElement);
}

export async function forecast(form, signal, button) {
  arrangeSteps(form);
  await pause(0.15);
  const request = { method: "POST", body: forecastRequest(form), signal };
  // Steps can have an answer where their total has none.
  const withTotal = call("/forecast", { ...request, body: { ...request.body, total: true } });
  showForecast(form, await withTotal.catch(() => call("/forecast", request)));
  form.classList.remove("outdated");
  if (button?.value !== "download") return;
  const table = await download("/forecast", { ...request, accept: "text/csv" });
  saveLink(table, `${form.dataset.model}-forecast.csv`).click();
}

// A file has a row for each step, of one group or of many. The chart is of the page's own group, or else of the first.
export async function forecastFile(form, signal) {
  const output = emptiedOutput(form);
  const { groups, totals, warnings, ...steps } = await parsed(await sendFile(form, "/forecast", signal, "Forecasting from"));
  const table = await sendFile(form, "/forecast", signal, "Forecasting from", "text/csv");
  const keys = $$("#forecast [data-key]");
  const own = totals.find(({ group }) => keys.every(({ dataset }) => String(group[dataset.feature]) === dataset.key));
  const total = own ?? totals[0];
  const ofGroup = (values) => values.filter((_, at) => !groups || JSON.stringify(groups[at]) === JSON.stringify(total.group));
  const series = Object.fromEntries(["times", "predictions", "lower", "upper"].map((name) => [name, ofGroup(steps[name])]));
  const shown = totals.length > 1 ? `The chart is of ${Object.values(total.group).join(", ")}; the file has ${totals.length} series.` : "";
  output.append(element("strong", saveLink(table.body, `${stemOf(form)}-forecast.csv`)), element("span", shown, "quiet"), ...notices(warnings));
  output.append(...closeUp({ ...series, total }, own, form.clientWidth));
}

export function adjustForecast(form) {
  form.classList.add("outdated");
  if (form.matches(":valid")) form.requestSubmit();
}

export function startForecast(form) {
  if ($("#horizon").validity.valid) arrangeSteps(form);
  restoreDraft(form);
  adjustForecast(form);
}

// Cells that are copied from a spreadsheet fill the steps from here on.
addEventListener("paste", (event) => {
  const [start, text] = [event.target.closest?.("#steps tbody tr"), event.clipboardData.getData("text").trimEnd()];
  if (!start || !/[\t\n]/.test(text)) return;
  event.preventDefault();
  const [form, lines, across] = [event.target.form, text.split(/\r?\n/), fieldsOf(start).indexOf(event.target)];
  const cells = lines.map((line) => line.split("\t").map((cell) => cell.trim()));
  $("#horizon").value = Math.min(Math.max($("#horizon").valueAsNumber || 0, start.sectionRowIndex + lines.length), $("#horizon").max);
  arrangeSteps(form);
  for (const [down, row] of rowsOf(form).slice(start.sectionRowIndex, start.sectionRowIndex + lines.length).entries()) {
    for (const [at, field] of fieldsOf(row).slice(across, across + cells[down].length).entries()) {
      const value = cells[down][at];
      // An unknown level goes to the API too, which names it.
      if (field.options && ![...field.options].some((option) => option.value === value)) field.append(new Option(value, value));
      field.value = value;
    }
  }
  saveDraft(form);
  adjustForecast(form);
});
