// Calls to the API. The key lives in this tab's storage and travels only in a header, so no other site or port
// can use it, as they could a cookie.

// Paths in these scripts are the API's own; behind a proxy they lie under this prefix.
export const ROOT = new URL("../..", import.meta.url).pathname.slice(0, -1);
export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const credentials = (key = sessionStorage.getItem("key")) => (key ? { Authorization: `Bearer ${key}` } : {});
let reconnecting = 0;

function showReconnecting(change) {
  reconnecting += change;
  document.getElementById("offline").textContent = reconnecting ? "The server does not answer. Reconnecting…" : "";
}

// Repeats `exchange` until Fitline itself answers. The Idempotency-Key makes that safe where the lost call had arrived.
async function persist(exchange, { key, signal, patient, accept = "*/*" } = {}) {
  const headers = { ...credentials(key), Accept: accept, "Idempotency-Key": newId() };
  for (let failures = 0; ; failures++) {
    signal?.throwIfAborted();
    const answer = await exchange(headers);
    signal?.throwIfAborted();
    const fromProxy = answer?.status >= 502 && answer.status <= 504 && !answer.header("X-Request-Id");
    if (answer?.status === 429 && (patient || (await problemOf(answer)).code !== "queue_full")) {
      await pause(answer.header("Retry-After") ?? 1);
    } else if (!answer || fromProxy || (patient && answer.status === 503)) {
      // Not at once: leaving a page also fails its calls.
      if (failures) showReconnecting(+1);
      await pause(Math.min(0.25 * 2 ** failures, 4));
      if (failures) setTimeout(showReconnecting, 300, -1);
    } else return answer;
  }
}

const problemOf = (answer) => answer.body.text().then(JSON.parse).catch(() => ({}));

// Never returns: the page that loads next is the sign-in page.
export function askForKey() {
  sessionStorage.removeItem("key");
  sessionStorage.setItem("refused", "This key is unknown or has been revoked.");
  location.reload();
  return new Promise(() => {});
}

async function accepted(answer) {
  if (answer.status === 401) return askForKey();
  if (answer.status < 400) return answer;
  const { detail, code } = await problemOf(answer);
  throw Object.assign(new Error(detail ?? `The server answered ${answer.status}.`), { code });
}

// An answer of any status, read to its end.
export function ask(path, { method = "GET", body, ...options } = {}) {
  return persist(async (headers) => {
    // A connection that dies in silence would hold a job's next news for minutes.
    const signal = options.patient ? AbortSignal.timeout(15_000) : options.signal;
    try {
      const response = await fetch(ROOT + path, { method, headers, signal, body: body && JSON.stringify(body) });
      return { status: response.status, header: (name) => response.headers.get(name), body: await response.blob() };
    } catch {
      return null;
    }
  }, options);
}

export const download = async (path, options) => (await accepted(await ask(path, options))).body;
export const call = async (path, options) => JSON.parse((await (await download(path, options)).text()) || "null");

// XMLHttpRequest, as fetch cannot tell how much has been sent.
export async function send(path, input, { signal, accept }, onProgress) {
  const [file] = input.files;
  let tries = 0;
  const exchange = async (headers) => {
    const [request, body] = [Object.assign(new XMLHttpRequest(), { responseType: "blob" }), new FormData()];
    body.append("file", file);
    request.open("POST", ROOT + path);
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    signal.onabort = () => request.abort();
    await new Promise((ended) => Object.assign(request, { onloadend: ended }).send(body));
    if (request.status) return { status: request.status, header: (name) => request.getResponseHeader(name), body: request.response };
    // A browser will not read a file that has changed since it was chosen, and reports that as a network failure.
    await file.slice(0, 1).arrayBuffer().catch(() => {
      if (!signal.aborted) input.value = "";
      throw new Error(`${file.name} has changed or moved since you chose it. Choose it again.`);
    });
    await call("/jobs?limit=1", { signal });
    // A server or proxy that refuses a file may hang up before the browser reads why.
    if (++tries === 3) throw new Error(`The server answers, but sending ${file.name} was cut off three times. It may be too large.`);
    return null;
  };
  return accepted(await persist(exchange, { signal, accept }));
}
