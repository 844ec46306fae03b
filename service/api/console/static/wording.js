// The API's messages and numbers, as the console says them.

const LABELS = {
  aggregate: "Rows of a step",
  step: "Step",
  window: "Steps kept",
  categorical: "Numbers to treat as categories",
  degree: "Degree",
  features: "Features",
  formula: "Formula",
  interactions: "Products of pairs",
  max_correlation: "Drop features correlated above",
  missing: "Missing values",
  holidays: "Holidays",
  horizon: "Horizon",
  intercept: "Intercept",
  name: "Model name",
  options: "More options",
  solver: "Solver",
  standardize: "Standardize",
  pool: "Pool the groups",
  promote: "Go live",
  target: "Target",
  validation: "Validation",
  "validation.order_by": "Validate on",
  weights: "Weights",
  where: "Only rows where",
  absorb: "Fixed effects",
  group_by: "A model for each",
  season: "Season",
  time: "Time column",
};
const ROUTES = {
  actuals: "“Send actual values”",
  backtest: "the backtest",
  effects: "“What it learned”",
  forecast: "a forecast",
  observations: "updates with new rows",
  performance: "“Performance on new rows”",
  predict: "a prediction",
  refit: "“Refit on recent data”",
};
const PHRASES = [
  [/ GET \/\S+ lists them\./g, ""],
  [/"missing": "impute" or `features` can name (it|them)\./g, "To use $1, tick $1 under `features` or fill in `missing`."],
  [/`features` can name (it|them)\./g, "To use $1 anyway, tick $1 under `features`."],
  [/`features` is empty\..*/, "Tick at least one of the `features`."],
  [/unless `features` names them\./, "unless you untick them under `categorical`."],
  [/leave it out with `exclude`/, "untick it under `features`"],
  [/name it in `exclude`/g, "tick the `features` yourself"],
  [/set `promote` to true or false/, "choose “always” or “not yet” under `promote`"],
  [/Move the alias, or (fit with "promote": true|send the rows again with `force=true`)\./, "You can make it live under “Compare versions”."],
  [/Name a version, as in NAME@1, .*/, ""],
  [/"missing": "impute"/g, "“fill them in” under `missing`"],
  [/, such as \{[^}]*\},?/g, ""],
  [/"options": \{"(\w+)": ([^}]*)\}/g, "`options.$1` = $2"],
  [/(?: in options)?, such as "cluster": \["state"\]/, ", under `options.cluster`"],
  [/Set `"pool": true`/, "Tick `pool`"],
  [/POST compares/, "“Compare two scenarios” takes"],
  [/(?<=has no estimate: )the model cannot determine this row\. In training, (.*) as here\..*/, "in training, $1."],
  [/ or \/evaluate\./, "."],
  [/"(standard_errors|cluster|lags)": "?([\w.]+)"?(?: in `options`)?/g, "`options.$1` = $2"],
  [/"(\w+)": (\[[^\]]*\]|"[^"]*"|[\w.]*\w)/g, (_, name, value) => `\`${name}\` = ${value.replace(/["[\]]/g, "")}`],
  [/ Send some to \/actuals or \/observations\./, ""],
  [/ Name a `dataset` to draw it on\./, ""],
  [/send a table to \/predict\/batch/g, "use “Score a file”"],
  [/\/predict is for the step after the model's last\. The rows of \/forecast go on from there,/, "The rows go on from the model's last step,"],
  [/ Send them in `rows`, a row a step\./, ""],
  [/(?:Field|Parameter) '([\w.]+)'/g, "`$1`"],
  [/^options\.(\w+)[\w.]*/, "`options.$1`"],
  [/(?<=^|\s)(?:(?:GET|POST|PUT) )?\/([a-z]{4,})\b[\w/{}]*/g, (route, name) => ROUTES[name] ?? route],
  [/^The body: (.)/, (_, first) => first.toUpperCase()],
];

// Text and the names of fields by turns: messages mark those with backticks.
export const pieces = (message) => PHRASES.reduce((text, phrase) => text.replace(...phrase), message).split("`");

export function prose(message) {
  return pieces(message).map((piece, index) => {
    if (index % 2 === 0) return piece;
    if (Object.hasOwn(LABELS, piece)) return `“${LABELS[piece]}”`;
    return Object.assign(document.createElement("code"), { textContent: piece.replace(/^options\./, "") });
  });
}

export function notices(warnings) {
  return warnings.map(({ message }) => {
    const notice = Object.assign(document.createElement("span"), { className: "notice" });
    notice.append(...prose(message));
    return notice;
  });
}

// To the third digit of `spread`, the width of its interval; without one, to six digits or the whole number.
export function figure(value, spread) {
  if (typeof value !== "number") return value;
  const size = (number) => Math.floor(Math.log10(Math.abs(number) || 1));
  const wanted = spread ? size(value) - size(spread) + 3 : 6;
  const digits = Math.min(Math.max(wanted, size(value) < 15 ? size(value) + 1 : 0, 3), 12);
  const notation = size(value) < -5 || size(value) >= 15 ? "scientific" : "standard";
  const format = { minimumSignificantDigits: spread && value && wanted <= 12 ? digits : 1, maximumSignificantDigits: digits, notation };
  return value.toLocaleString("en-US", format).replace("E", "e").replaceAll("-", "−");
}
