// Appended to the manual's example. The compiler fails if a marked line is not an error.
import assert from "node:assert/strict";

const form = new FormData();
form.set("file", table, "form.csv");
const sent = await client.POST("/datasets", { body: "", bodySerializer: () => form });
assert.equal(sent.data?.rows, dataset.data.rows);

const base = { name: "ridge", dataset: dataset.data.id, target: "price" };
await client.POST("/models", {
  params: { query: { wait: 60 } },
  body: { ...base, solver: "ridge", options: { alpha: 2.5 }, validation: { holdout: 0.2 } },
});
const version = await client.GET("/models/{model}", { params: { path: { model: "ridge" } } });
if (version.error) throw new Error(version.error.detail);
assert.equal(version.data.options.alpha, 2.5);
assert.ok(version.data.warnings.every((warning) => warning.code));

const one = await client.GET("/predict", { params: { query: { model: "stock", features: { temperature: "31" } } } });
assert.deepEqual(one.data?.predictions, data.predictions);

const sql = await client.GET("/models/{model}/export", {
  params: { path: { model: "stock" }, query: { format: "sql" } },
  parseAs: "text",
});
assert.match(sql.data ?? "", /"temperature"/);

// @ts-expect-error: no such solver
const unknown = await client.POST("/models", { body: { ...base, solver: "magic" } });
assert.equal(unknown.error?.code, "invalid_request");
// @ts-expect-error: alpha is a number
const mistyped = await client.POST("/models", { body: { ...base, solver: "ridge", options: { alpha: "big" } } });
assert.equal(mistyped.error?.status, 422);
