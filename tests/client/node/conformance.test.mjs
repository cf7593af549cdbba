// Runs tests/conformance against the server at $ADAPTPOOL_SERVER.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";

import { AdaptpoolError, Client } from "../../../client/node/dist/index.js";
import { isTransient, Retries } from "../../../client/node/dist/retries.js";

const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

assert.ok(process.env.ADAPTPOOL_SERVER, "set ADAPTPOOL_SERVER to a running server");
const client = new Client(process.env.ADAPTPOOL_SERVER);
after(() => client.close());

function readCases(file) {
  const text = readFileSync(new URL(`../../conformance/${file}`, import.meta.url), "utf8");
  const camelCase = (key) => key.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  return JSON.parse(text.replace(/"\w+":/g, camelCase));
}

function tensorOf({ dtype, shape, values, ramp }) {
  const parse = dtype.endsWith("int64")
    ? BigInt
    : (value) => (typeof value === "string" ? Number(value.replace("inf", "Infinity")) : value);
  const data = new ARRAYS[dtype](shape.reduce((a, b) => a * b, 1));
  for (let i = 0; i < data.length; i++) {
    data[i] = parse(ramp ? (ramp.start + i * ramp.step) % ramp.modulus : values[i]);
  }
  return { data, shape, dtype };
}

function ignoreOf(ignore) {
  if (typeof ignore !== "string") return ignore;
  return ignore === "nan" ? NaN : BigInt(ignore);
}

function assertTensor(actual, tensor, tolerance = 0) {
  const expected = tensorOf(tensor);
  const describe = ({ data, shape, dtype }) => [data.constructor, data.length, shape, dtype];
  assert.deepEqual(describe(actual), describe(expected));
  if (Buffer.from(actual.data.buffer).equals(Buffer.from(expected.data.buffer))) return;
  const wrong = expected.data.findIndex(
    (value, i) =>
      !Object.is(value, actual.data[i]) && !(Math.abs(Number(value - actual.data[i])) <= tolerance),
  );
  assert.equal(wrong, -1, `[${wrong}] is ${actual.data[wrong]}, not ${expected.data[wrong]}`);
}

function assertError(outcome, { code, mentions }) {
  assert.ok(outcome instanceof AdaptpoolError, outcome.stack);
  assert.equal(outcome.code, code);
  assert.ok(outcome.message.includes(mentions), outcome.message);
}

function assertOutcome(outcome, { results, tolerance, error }) {
  if (error) return assertError(outcome, error);
  assert.equal(outcome.length, results.length, outcome.stack);
  results.forEach((result, i) => {
    assert.deepEqual(Object.keys(outcome[i]).sort(), Object.keys(result).sort());
    for (const [key, tensor] of Object.entries(result)) {
      assertTensor(outcome[i][key], tensor, key === "output" ? tolerance : 0);
    }
  });
}

const poolCases = readCases("pool.json");
const requests = poolCases.map(({ input, specs, name }) => ({
  input: tensorOf(input),
  specs: specs.map((spec) => ({
    ...spec,
    mask: spec.mask && tensorOf(spec.mask),
    weights: spec.weights && tensorOf(spec.weights),
    ignore: ignoreOf(spec.ignore),
  })),
  name,
}));

requests.forEach(({ input, specs, name }, i) => {
  test(`pool: ${name}`, async () => {
    assertOutcome(await client.pool(input, specs, { name }).catch((error) => error), poolCases[i]);
  });
});

test("each item of a batch has its own outcome", async () => {
  const outcomes = await client.poolBatch(requests);
  assert.equal(outcomes.length, poolCases.length);
  outcomes.forEach((outcome, i) => assertOutcome(outcome, poolCases[i]));
});

for (const { name, inputSize, outputSize, axes, error } of readCases("explain.json")) {
  test(`explain: ${name}`, async () => {
    const outcome = await client.explain(inputSize, outputSize).catch((error) => error);
    if (error) return assertError(outcome, error);
    const sizes = (i) => ({ inputSize: inputSize[i], outputSize: outputSize[i] ?? inputSize[i] });
    assert.deepEqual(
      outcome,
      axes.map((axis, i) => ({ ...axis, ...sizes(i) })),
    );
  });
}

for (const { name, failure, error, ...given } of readCases("retries.json")) {
  test(`retries: ${name}`, () => {
    assert.equal(isTransient(failure), error !== undefined);
    if (!error) return;
    const retries = new Retries("a:1,b:2", given.retryForMs, given.connected);
    for (const pause of [...given.pausesMs, undefined]) {
      assert.equal(retries.pause(given.roundMs, given.jitter), pause);
    }
    const { code, message } = retries.error(failure.message, given.deadlinePassed);
    assert.deepEqual({ code, message }, error);
  });
}
