// A model's predictions, plots and versions.

import { call, download, pause } from "./api.js";
import { $, $$, element, fetchPage, sizes } from "./page.js";
import { figure, notices, prose } from "./wording.js";

let drawing = false;

const percent = (chance) => `${(100 * chance).toFixed(1)}%`;

export async function predict(form, signal) {
  const { model, target, interval, event } = form.dataset;
  const [fields, output] = [$$("[data-feature]", form), $("output", form)];
  output.replaceChildren();
  const body = { model, interval, columns: fields.map((field) => field.dataset.feature), rows: [fields.map((field) => field.value || null)] };
  const answer = await call("/predict", { method: "POST", body, signal }).catch(async (error) => {
    if (error.code !== "no_interval") throw error;
    const plain = await call("/predict", { method: "POST", body: { ...body, interval: null }, signal });
    return { ...plain, warnings: [{ message: "Its fit has too few rows to give an interval." }, ...plain.warnings] };
  });
  const chances = Object.entries(answer.probabilities?.[0] ?? {}).sort((a, b) => b[1] - a[1]);
  const spread = answer.lower && answer.upper[0] - answer.lower[0];
  const text = ([value]) => (event ? percent(value) : figure(value, spread));
  const detail = answer.lower
    ? `95% ${interval} interval: ${text(answer.lower)} to ${text(answer.upper)}`
    : chances.slice(0, 5).map(([label, chance]) => `${label}: ${percent(chance)}`).join(" · ");
  const result = event ? `${text(answer.predictions)} chance that ${target} is ${event}` : `${target} = ${text(answer.predictions)}`;
  output.append(element("strong", result), element("span", detail, "quiet"), ...notices(answer.warnings));
  output.scrollIntoView({ block: "nearest" });
}

// Draws a list again, as its form's search and order have it.
export async function find(form, signal) {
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

// One at a time, so that a page of plots occupies one of the server's processes. Folded ones wait until they are shown.
export async function drawPlots() {
  if (drawing) return;
  drawing = true;
  for (let frame; (frame = $$("[data-plot][aria-busy]").find((waiting) => !waiting.closest("details:not([open])"))); ) {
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
  drawing = false;
}
