// The server draws the pages; this sends their forms to the API. The key lives in this tab's storage and
// travels only in a header, so no other site or port can use it, as they could a cookie.

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
// Paths in this script are the API's own; behind a proxy they lie under this prefix.
const ROOT = new URL("../..", import.meta.url).pathname.slice(0, -1);
const here = () => (`${location.pathname}/`.startsWith(`${ROOT}/`) ? location.pathname.slice(ROOT.length) || "/" : location.pathname) + location.search;
const credentials = (key = sessionStorage.getItem("key")) => (key ? { Authorization: `Bearer ${key}` } : {});
const UNREACHABLE = "The server did not answer. Check that it is running, and try again.";
let shown = here();

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Messages mark the names of parameters with backticks.
const prose = (text) => text.split("`").map((piece, index) => (index % 2 ? element("code", piece) : piece));
const figure = (value) => (typeof value === "number" ? String(+value.toPrecision(Math.abs(value) < 1e6 ? 6 : 12)) : value);

async function failure(response) {
  const problem = await response.json().catch(() => ({}));
  return new Error(problem.detail ?? `The server answered ${response.status}.`);
}

// A read waits out the key's rate limit; a change never repeats itself.
async function ask(path, options) {
  const response = await fetch(ROOT + path, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (response.status !== 429 || options.method !== "GET") return response;
  await new Promise((resume) => setTimeout(resume, 1000 * (response.headers.get("Retry-After") ?? 1)));
  return ask(path, options);
}

async function call(path, method = "GET", body = undefined) {
  const response = await ask(path, { method, headers: credentials(), body: body && JSON.stringify(body) });
  if (!response.ok) throw await failure(response);
  return response;
}

// Swaps in a page without leaving this one, which a link cannot do with a key or a chosen file.
async function show(path, key = undefined) {
  const response = await ask(path, { method: "GET", headers: credentials(key) });
  const next = new DOMParser().parseFromString(await response.text(), "text/html");
  if ($("#sign-in", next)) {
    sessionStorage.removeItem("key");
    if (!$("#sign-in")) return location.reload();
    throw new Error($("#sign-in .failure", next).textContent || "This key is unknown or has been revoked.");
  }
  if (key) sessionStorage.setItem("key", key);
  if (path !== here()) history.pushState(null, "", ROOT + path);
  shown = here();
  document.title = next.title;
  document.body.replaceWith(next.body);
  $("main").focus({ preventScroll: true });
  (document.getElementById(location.hash.slice(1)) ?? document.body).scrollIntoView();
  start();
}

// Runs what a form does, once at a time, and shows any failure in the form.
async function attempt(form, action) {
  if (form.ariaBusy) return;
  const alert = $(".failure", form);
  form.ariaBusy = "true";
  alert?.replaceChildren();
  try {
    await action();
  } catch (error) {
    alert.replaceChildren(...prose(error.message));
  } finally {
    form.ariaBusy = null;
    $(".job", form)?.setAttribute("hidden", "");
  }
}

function report(form, text, share) {
  $(".job", form).hidden = false;
  const [status, bar] = [$("[role=status]", form), $("progress", form)];
  if (status.textContent !== text) status.textContent = text;
  if (share) bar.value = share;
  else bar.removeAttribute("value");
}

async function follow(form, id) {
  const cancel = $(".job button", form);
  // A cancel that comes too late needs no message: the job's own end is shown.
  if (cancel) cancel.onclick = () => call(`/jobs/${id}/cancel`, "POST").catch(() => {});
  for (let wait = 0; form.isConnected; wait = 0.3) {
    const job = await (await call(`/jobs/${id}?wait=${wait}`)).json();
    if (job.status === "succeeded") return `/console/models/${job.model}@${job.version}`;
    if (job.error || job.status === "cancelled") throw new Error(job.error?.detail ?? "It was cancelled.");
    report(form, job.status === "queued" ? "Waiting for a worker…" : job.stage ? `Fitting: ${job.stage}…` : "Fitting…", job.progress);
  }
}

// XMLHttpRequest, as fetch cannot tell how much has been sent.
function send(form, path, file) {
  return new Promise((resolve, reject) => {
    const [request, body] = [new XMLHttpRequest(), new FormData()];
    body.append("file", file);
    request.open("POST", ROOT + path);
    for (const header of Object.entries(credentials())) request.setRequestHeader(...header);
    request.upload.onprogress = ({ loaded, total }) => report(form, "Uploading…", loaded / total);
    request.upload.onload = () => report(form, "Reading…");
    request.onload = () => resolve(new Response(request.responseText, { status: request.status }));
    request.onerror = () => reject(new Error(`${UNREACHABLE} If the file has changed, choose it again.`));
    request.send(body);
  });
}

function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.valueAsNumber;
  try {
    return "json" in field.dataset ? JSON.parse(field.value) : field.value;
  } catch {
    throw new Error(`\`${field.name}\` must be JSON, such as {"x": 1} or ["x"].`);
  }
}

function fitRequest(form) {
  const request = { features: [], categorical: [] };
  for (const field of $$("[name]:enabled", form).filter((field) => field.value !== "")) {
    const [outer, inner] = field.name.split(".");
    if ("list" in field.dataset) field.checked && request[outer].push(field.value);
    else request[outer] = inner ? { ...request[outer], [inner]: valueOf(field) } : valueOf(field);
  }
  return request;
}

function adjustFit(form) {
  for (const part of $$("[data-solver]", form)) {
    part.hidden = part.disabled = part.dataset.solver !== form.elements.solver.value;
  }
  const reserved = [form.elements.target.value, form.elements.weights.value];
  for (const box of $$("[name=features]", form)) box.disabled = reserved.includes(box.value);
}

const actions = {
  signIn: (form) => show(here(), $("input", form).value.trim()),

  signOut() {
    sessionStorage.removeItem("key");
    location.assign(`${ROOT}/`);
  },

  async upload(form) {
    const given = $$("[name]", form).filter((field) => (field.type === "checkbox" ? field.checked : field.value));
    const query = new URLSearchParams(given.map((field) => [field.name, field.value]));
    form.sent = true;
    const response = await send(form, `/datasets?${query}`, $("[type=file]", form).files[0]);
    $("details", form).open = true;
    if (!response.ok) throw await failure(response);
    await show(`/console/datasets/${(await response.json()).id}`);
    // The same form, with its file and options, is there to read the file differently.
    $("#upload")?.replaceWith(form);
  },

  async fit(form) {
    const job = await (await call("/models", "POST", fitRequest(form))).json();
    const page = await follow(form, job.id);
    if (page) await show(page);
  },

  async predict(form) {
    const { model, target, interval } = form.dataset;
    const [fields, output] = [$$("[data-feature]", form), $("output", form)];
    output.replaceChildren();
    const columns = fields.map((field) => field.dataset.feature);
    const rows = [fields.map((field) => field.value || null)];
    const answer = await (await call("/predict", "POST", { model, interval, columns, rows })).json();
    const chances = Object.entries(answer.probabilities?.[0] ?? {}).sort((a, b) => b[1] - a[1]);
    const detail = answer.lower
      ? `95% prediction interval: ${figure(answer.lower[0])} to ${figure(answer.upper[0])}`
      : chances.slice(0, 5).map(([label, chance]) => `${label}: ${(100 * chance).toFixed(1)}%`).join(" · ");
    output.append(element("strong", `${target} = ${figure(answer.predictions[0])}`), element("span", detail, "quiet"));
    output.append(...answer.warnings.map((warning) => element("span", warning.message, "notice")));
  },

  async makeLive(form, button) {
    await call(`/models/${form.dataset.model}/aliases/live`, "PUT", { version: Number(button.value) });
    await show(here());
  },
};

// One at a time, so that a page of plots occupies one of the server's processes.
async function drawPlots() {
  for (const frame of $$("[data-plot]")) {
    if (!frame.isConnected) return;
    try {
      const image = Object.assign(new Image(), { alt: frame.dataset.name });
      image.onload = () => URL.revokeObjectURL(image.src);
      image.src = URL.createObjectURL(await (await call(frame.dataset.plot)).blob());
      frame.append(image);
    } catch (error) {
      frame.append(element("p", `${frame.dataset.name}: ${error.message}`, "quiet"));
    }
    frame.ariaBusy = null;
  }
}

function start() {
  if ($("#fit")) adjustFit($("#fit"));
  for (const form of $$("[data-job]")) {
    attempt(form, async () => {
      const page = await follow(form, form.dataset.job);
      if (page) form.append(" ", Object.assign(element("a", "is ready"), { href: ROOT + page }));
    });
  }
  drawPlots();
}

addEventListener("submit", (event) => {
  event.preventDefault();
  // Not `form.dataset`, which a field of that name hides.
  const action = actions[event.target.getAttribute("data-action")];
  attempt(event.target, () => action(event.target, event.submitter));
});
addEventListener("change", ({ target: { form, type } }) => {
  if (form?.id === "fit") adjustFit(form);
  if (type !== "file") return;
  // Options that settled one file would misread the next.
  if (form.sent) for (const field of $$("[name]", form)) Object.assign(field, { value: "", checked: false });
  // Otherwise, with the options open, the user is about to set them.
  if (form.sent || !$("details", form).open) form.requestSubmit();
});
addEventListener("click", ({ target: { dataset } }) => {
  if (dataset.tick) for (const box of $$("[name=features]")) box.checked = dataset.tick === "all";
});
addEventListener("dragover", (event) => $(".drop") && event.preventDefault());
addEventListener("drop", (event) => {
  const input = $("[type=file]");
  if (!input || !event.dataTransfer.files.length) return;
  event.preventDefault();
  input.files = event.dataTransfer.files;
  input.closest("details")?.setAttribute("open", "");
  input.dispatchEvent(new Event("change", { bubbles: true }));
});
addEventListener("popstate", () => here() === shown || location.reload());

const signIn = $("#sign-in");
if (signIn && sessionStorage.getItem("key")) await attempt(signIn, () => show(here()));
if (!signIn) start();
else if (signIn.isConnected) {
  signIn.hidden = false;
  $("input", signIn).focus();
}
