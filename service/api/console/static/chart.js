// A close-up of a forecast as SVG. It is drawn here, and not by the server, so that it follows the inputs as they are typed.

import { figure } from "./wording.js";

const HEIGHT = 220;
const MARGIN = { top: 10, right: 12, bottom: 26 };
// About the width of a digit in the chart's text, in pixels.
const DIGIT = 7.5;
const MOST_DOTS = 60;

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const attribute of Object.entries(attributes)) made.setAttribute(...attribute);
  return Object.assign(made, { textContent: text });
}

// Multiples of 1, 2 or 5 times a power of ten, from below the least value to above the most.
function roundTicks(values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const rough = (Math.max(most - least, Math.abs(most) * 1e-6) || 1) / 5;
  const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  const first = Math.floor(least / step);
  return Array.from({ length: Math.max(Math.ceil(most / step) - first, 1) + 1 }, (_, at) => (first + at) * step);
}

// `past` has the values of the steps that lead up to the forecast, with null for a gap.
export function forecastChart({ times, predictions, lower = predictions, upper = predictions }, past, width, title) {
  const ticks = roundTicks([...lower, ...upper, ...past.filter((value) => value !== null)]);
  const labels = ticks.map((tick) => figure(tick));
  const left = 10 + DIGIT * Math.max(...labels.map((label) => label.length));
  const x = (step) => left + ((step + past.length + 0.5) * (width - left - MARGIN.right)) / (past.length + times.length);
  const y = (value) => MARGIN.top + ((ticks.at(-1) - value) * (HEIGHT - MARGIN.top - MARGIN.bottom)) / (ticks.at(-1) - ticks[0]);
  const points = (values, from = 0) => values.map((value, step) => (value === null ? "" : `${x(from + step)},${y(value)}`));
  const line = (values, from) => points(values, from).map((point, at, all) => point && (all[at - 1] ? "L" : "M") + point).join("");

  const chart = shape("svg", { class: "chart", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": title });
  for (const [at, tick] of ticks.entries()) {
    chart.append(shape("path", { class: "rule", d: `M${left},${y(tick)}H${width}` }), shape("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, labels[at]));
  }
  const room = DIGIT * (String(times[0]).length + 3);
  for (let step = 0; step < times.length; step += Math.ceil(room / (x(1) - x(0)))) {
    if (step && x(step) + room / 2 > width) break;
    const middle = Math.min(Math.max(x(step), room / 2), width - room / 2 + DIGIT);
    chart.append(shape("path", { class: "rule", d: `M${x(step)},${MARGIN.top}V${HEIGHT - 20}` }), shape("text", { x: middle, y: HEIGHT - 6, "text-anchor": "middle" }, times[step]));
  }
  chart.append(
    shape("polygon", { class: "band", points: [...points(upper), ...points(lower).reverse()].join(" ") }),
    shape("path", { class: "past", d: line(past, -past.length) }),
    shape("path", { class: "ahead", d: line(predictions) }),
    ...(times.length > MOST_DOTS ? [] : predictions.map((value, step) => shape("circle", { cx: x(step), cy: y(value), r: 2.5 }))),
  );
  return chart;
}
