// What a model has learned, in words: each feature's average effect, and the difference between two scenarios.

import { call } from "./api.js";
import { $, $$, element } from "./page.js";
import { figure, notices, prose } from "./wording.js";

const MOST_LEVELS = 6;

// A classifier's figures are probabilities, which read better as percentages.
function amount({ estimate, lower, upper, label }, signed) {
  if (estimate === null) return "not determined";
  const scale = label === null ? 1 : 100;
  const spread = scale * (lower === null ? Math.abs(estimate) : Math.min(upper - lower, Math.abs(estimate)) * 10);
  const text = (value) => (signed && value > 0 ? "+" : "") + figure(scale * value, spread);
  const unit = label === null ? "" : signed ? " points" : "%";
  return [element("strong", text(estimate) + unit), lower === null ? "" : ` (${text(lower)} to ${text(upper)})`];
}

function quantity({ label }) {
  const { target } = $("#effects").dataset;
  return label === null ? target : `the chance that ${target} is ${label}`;
}

async function askEffects(options) {
  const { source, event = null } = $("#effects").dataset;
  const { items, warnings } = await call(source, options);
  return { items: items.map((item) => ({ ...item, label: item.label ?? event })), warnings };
}

function sentence(effect, unit) {
  const cause = effect.level === null ? `On average, each ${unit} more` : `${effect.level} against ${effect.baseline}`;
  return element("span", [`${cause}: `, amount(effect, true), ` in ${quantity(effect)}`].flat());
}

export async function describeEffects(section) {
  const cards = $$("[data-effect]", section);
  section.ariaBusy = "true";
  try {
    const { items, warnings } = await askEffects();
    for (const card of cards) {
      const own = items.filter(({ feature }) => feature === card.dataset.effect).filter(({ estimate }) => estimate !== null);
      const largest = own.toSorted((a, b) => Math.abs(b.estimate) - Math.abs(a.estimate)).slice(0, MOST_LEVELS);
      const more = own.length > largest.length ? [element("span", `and ${own.length - largest.length} smaller`, "quiet")] : [];
      const reason = !own.length && warnings.find(({ message }) => message.split("has no estimate")[0].includes(`'${card.dataset.effect}'`));
      const lines = reason ? [element("span", prose(reason.message), "quiet")] : largest.map((effect) => sentence(effect, card.dataset.unit));
      $(".average", card).replaceChildren(...lines, ...more);
    }
  } catch (error) {
    $("h2", section).after(element("p", prose(`Average effects: ${error.message}`), "quiet"));
  }
  section.ariaBusy = null;
}

export async function compare(form, signal) {
  const output = $("output", form);
  const [a, b] = ["A", "B"].map((side) => {
    const given = $$(`[data-side=${side}]`, form).filter((field) => field.value.trim());
    return Object.fromEntries(given.map((field) => [field.dataset.column, field.value]));
  });
  if (JSON.stringify(a) === JSON.stringify(b)) throw new Error("Give a feature another value in A than in B.");
  const ask = (body) => askEffects({ method: "POST", body, signal });
  const [ofA, ofB, difference] = [await ask({ set: a }), await ask({ set: b }), await ask({ set: b, versus: a })];
  const lines = difference.items.map((item, at) => {
    const means = [`On average ${quantity(item)} is `, amount(ofA.items[at]), " in A, and ", amount(ofB.items[at]), " in B."];
    return element("p", ["B less A: ", amount(item, true), element("br", ""), element("small", means.flat())].flat());
  });
  output.replaceChildren(...lines, ...notices(difference.warnings));
}
