// Jobs as they run: the one that a form has sent, and those in a list.

import { call, pause } from "./api.js";
import { $, $$, fail, fetchPage, report, show } from "./page.js";

export const cancelJob = (id) => call(`/jobs/${id}/cancel`, { method: "POST" });

// Reports in the form on the job that `submitted` will give, and then opens the version that it made.
export async function follow(form, submitted) {
  report(form, "Sending…");
  $(".progress button", form).onclick = () => submitted.then(({ id }) => cancelJob(id)).catch((error) => fail(form, error.message));
  for (let job = await submitted; form.isConnected; job = await call(`/jobs/${job.id}?wait=0.5`, { patient: true })) {
    if (job.status === "succeeded") return show(`/console/models/${job.model}@${job.version}`);
    if (job.error || job.status === "cancelled") throw Object.assign(new Error(job.error?.detail ?? "It was cancelled."), { code: job.error?.code });
    report(form, job.status === "queued" ? "Waiting for a worker…" : `Running${job.stage ? `: ${job.stage}` : ""}…`, job.progress);
  }
}

// Rows keep their places and their buttons, so that a tap never lands on another job.
export async function watchJobs(list) {
  for (let rows; list.isConnected && (rows = $$("[data-pending]", list)).length; await pause(1)) {
    const news = await fetchPage(`/console/jobs?${rows.map((row) => `id=${row.dataset.pending}`).join("&")}`, { patient: true });
    for (const row of rows) {
      const next = news.getElementById(row.id);
      if (next?.dataset.pending) $(".state", row).replaceWith($(".state", next));
      else if (next) row.replaceWith(next);
    }
  }
}
