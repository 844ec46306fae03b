// A model's predictions, plots and versions.

import { call, download, pause } from "./api.js";
import { $, $$, element, fetchPage, sizes } from "./page.js";
import { figure, prose } from "./wording.js";

const notices = (warnings) => warnings.map(({ message }) => element("span", prose(message), "notice"));

export async function predict(form, signal) {
  const { model, target, interval } = form.dataset;
  const [fields, output] = [$$("[data-feature]", form), $("output", form)];
  output.replaceChildren();
  const body = { model, interval, columns: fields.map((field) => field.dataset.feature), rows: [fields.map((field) => field.value || null)] };
  const answer = await call("/predict", { method: "POST", body, signal });
  const chances = Object.entries(answer.probabilities?.[0] ?? {}).sort((a, b) => b[1] - a[1]);
  const spread = answer.lower && answer.upper[0] - answer.lower[0];
  const detail = answer.lower
    ? `95% ${interval} interval: ${figure(answer.lower[0], spread)} to ${figure(answer.upper[0], spread)}`
    : chances.slice(0, 5).map(([label, chance]) => `${label}: ${(100 * chance).toFixed(1)}%`).join(" · ");
  output.append(element("strong", `${target} = ${figure(answer.predictions[0], spread)}`), element("span", detail, "quiet"), ...notices(answer.warnings));
  output.scrollIntoView({ block: "nearest" });
}

// Each input is held at its value for every step.
export async function forecast(form, signal) {
  const { model, target, interval } = form.dataset;
  const output = $("output", form);
  output.replaceChildren();
  const row = Object.fromEntries($$("[data-feature]", form).map((field) => [field.dataset.feature, field.value]));
  const body = { model, interval, rows: Array($("#horizon").valueAsNumber).fill(row) };
  const { times, predictions, lower, upper, warnings } = await call("/forecast", { method: "POST", body, signal });
  const line = (tag, texts) => element("tr", texts.map((text, place) => element(tag, String(text), place ? "number" : "")));
  const steps = times.map((time, step) => {
    const spread = lower && upper[step] - lower[step];
    return line("td", [time, ...[predictions, lower, upper].filter(Boolean).map((values) => figure(values[step], spread))]);
  });
  const head = element("thead", line("th", [form.dataset.time, target, ...(lower ? ["2.5%", "97.5%"] : [])]));
  const box = Object.assign(element("div", element("table", [head, element("tbody", steps)]), "scroll tall rows"), { tabIndex: 0 });
  output.append(...notices(warnings), element("div", box, "clipped"));
  sizes.observe(box);
  output.scrollIntoView({ block: "nearest" });
}

export async function findGroups(form, signal) {
  const query = String(new URLSearchParams(new FormData(form)));
  if (query === String(new URLSearchParams($("#found").dataset.query))) return;
  await pause(0.15);
  const page = await fetchPage(`${form.dataset.path}?${query}`, { signal });
  if (!$("#found", page)) throw new Error($("main p", page).textContent);
  $("#found").replaceWith($("#found", page));
  for (const box of $$(".scroll", form)) sizes.observe(box);
}

// The table keeps its columns and its place, so that a second tap lands on the same version.
export async function makeLive(form, _signal, button) {
  await call(`/models/${form.dataset.model}/aliases/live`, { method: "PUT", body: { version: Number(button.value) } });
  const page = await fetchPage(form.dataset.again);
  const [left, top] = [$(".scroll", form).scrollLeft, scrollY];
  $("main").replaceWith($("main", page));
  sizes.observe($(".scroll"));
  $(".scroll").scrollLeft = left;
  $(".scroll").focus({ preventScroll: true });
  scrollTo(0, top);
}

// One at a time, so that a page of plots occupies one of the server's processes.
export async function drawPlots() {
  for (const frame of $$("[data-plot][aria-busy]")) {
    if (!frame.isConnected) return;
    try {
      const image = Object.assign(new Image(), { alt: frame.dataset.title });
      image.onload = () => URL.revokeObjectURL(image.src);
      image.src = URL.createObjectURL(await download(frame.dataset.plot));
      frame.replaceChildren(image);
    } catch (error) {
      frame.replaceChildren(element("p", prose(`${frame.dataset.title}: ${error.message}`), "quiet"));
    }
    frame.ariaBusy = null;
  }
}
