// What is particular to the TypeScript client, against the server at $ADAPTPOOL_SERVER.

import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { after, test } from "node:test";
import { runInNewContext } from "node:vm";

import { Client } from "../../../client/node/dist/index.js";

assert.ok(process.env.ADAPTPOOL_SERVER, "set ADAPTPOOL_SERVER to a running server");
const client = new Client(process.env.ADAPTPOOL_SERVER);
after(() => client.close());

const small = { data: Float32Array.of(1, 8, 4, 2), shape: [1, 2, 2] };
const large = { data: new Float32Array(1 << 24), shape: [1 << 24] };

for (const [kind, data, dtype] of [
  ["a view into a larger buffer", Int16Array.of(99, 1, 5, 99).subarray(1, 3), "int16"],
  ["a Buffer", Buffer.from([1, 5]), "uint8"],
  ["a canvas's pixels", Uint8ClampedArray.of(1, 5), "uint8"],
  ["an array of another realm", runInNewContext("Uint16Array.of(1, 5)"), "uint16"],
]) {
  test(`the dtype follows from ${kind}`, async () => {
    const { output } = await client.adaptiveMaxPool({ data, shape: [2] }, [1]);
    assert.deepEqual([output.dtype, ...output.data], [dtype, 5]);
  });
}

test("channelsLast keeps the last axis", async () => {
  const { output } = await client.adaptiveAvgPool(small, [1], { channelsLast: true });
  assert.deepEqual(output, { data: Float32Array.of(2.5, 5), shape: [1, 1, 2], dtype: "float32" });
});

for (const [input, spec, message] of [
  [{ data: [1, 2] }, {}, /input.data must be a typed array/],
  [{ dtype: "float16" }, {}, /Float32Array holds float32/],
  [{ shape: [5] }, {}, /input/],
  [{ ...large, shape: [1 << 23] }, {}, /input/],
  [{ ...large, shape: [1 << 25] }, {}, /input/],
  [{}, { reduction: "mean" }, /reduction is mean.*write "avg"/],
  [{}, { outputDtype: "float" }, /output_dtype is float, but must be one of float32/],
  [{}, { windows: "exact" }, /windows is exact/],
  [{}, { mask: [1, 0] }, /mask.data must be a typed array/],
  [{}, { ignore: "1" }, /ignore must be a number/],
  [{}, { ignore: 2n ** 64n + 1n }, /no dtype holds exactly/],
  [{ data: new BigInt64Array(4) }, { ignore: -(2 ** 63) }, /pass a bigint/],
  [{}, { outputSize: 1 }, /must be an array/],
  [{}, { outputSize: [-1] }, /output_size is -1/],
  [{}, { outputSize: [1.5] }, /output_size\[0\] is 1.5/],
  [{}, { return_indices: true }, /unknown field return_indices/],
  [{}, { axis: 2 ** 32 }, /axis is 4294967296/],
  [{}, { axis: 1, channelsLast: true }, /both axis and channelsLast/],
  [{}, { minCount: 1.5 }, /min_count is 1.5/],
  [{}, { spans: [[0, 2]] }, /spans\[0\]\[0\] must be the numbers \[start, end\]/],
  [{}, { spans: [[[null, 2]]] }, /spans\[0\]\[0\] must be the numbers/],
  [{}, { outputSize: [], spans: [[[0, 1.5]]] }, /1.5/],
  [{}, { regions: [[0, 0, 1, 1]] }, /regions\[0\]/],
]) {
  test(`a wrong request is refused with ${message}`, async () => {
    const specs = [{ reduction: "max", outputSize: [1], ...spec }];
    const expected = { code: "INVALID_ARGUMENT", message };
    await assert.rejects(client.pool({ ...small, ...input }, specs), expected);
  });
}

const specs = [{ reduction: "max", outputSize: [1] }];
for (const [request, message] of [
  [{ input: { data: small.data }, specs }, /input.shape must be an array/],
  [{ input: { data: small.data, shape: 4 }, specs }, /input.shape must be an array/],
  [{ specs }, /input is missing/],
  [{ input: small }, /specs must be an array/],
  [{ input: small, specs: specs[0] }, /specs must be an array/],
  [{ input: small, specs: [null] }, /malformed/],
  [{ input: small, specs: [{ ...specs[0], lengths: 2 }] }, /lengths must be an array/],
  [{ input: small, specs: [{ ...specs[0], regions: 2 }] }, /regions must be an array/],
  [{ input: small, specs: [{ ...specs[0], regions: [null] }] }, /regions\[0\]/],
  [null, /malformed/],
]) {
  test(`a malformed request fails alone with ${message}`, async () => {
    const [error, [result]] = await client.poolBatch([request, { input: small, specs }]);
    assert.equal(error.code, "INVALID_ARGUMENT");
    assert.match(error.message, message);
    assert.deepEqual([...result.output.data], [8, 4]);
  });
}

test("a batch that is no array is refused", async () => {
  await assert.rejects(client.poolBatch({ input: small, specs }), { code: "INVALID_ARGUMENT" });
});

test("the shorthands take a mask and a bigint to ignore", async () => {
  const input = { data: BigInt64Array.of(-(2n ** 63n), 2n, 4n, 9n), shape: [4] };
  const options = { ignore: -(2n ** 63n), mask: { data: Uint8Array.of(1, 1, 1, 0), shape: [4] } };
  assert.deepEqual([...(await client.adaptiveAvgPool(input, [1], options)).output.data], [3]);
});

test("a stream gives the counts of spans that are a tensor", async () => {
  const input = { data: new Uint8Array(5 << 20), shape: [5 << 20, 1] };
  [input.data[3], input.data[9]] = [7, 8];
  const spans = [{ data: Int32Array.of(2, 5 << 20, 0, 4), shape: [2, 2] }];
  const spec = { reduction: "max", spans, channelsLast: true, ignore: 0, minCount: 2 };
  const [result] = await client.pool(input, [{ ...spec, returnIndices: true, returnCounts: true }]);
  const { output, indices, counts } = result;
  assert.deepEqual([...output.data, ...indices.data, ...counts.data], [8, 0, 9n, -1n, 2n, 1n]);
});

test("a mask that no message holds is refused with the way out", async () => {
  const input = { data: new Uint8Array(65 << 20), shape: [65 << 20] };
  const expected = { code: "RESOURCE_EXHAUSTED", message: /by ignore/ };
  await assert.rejects(client.adaptiveMaxPool(input, [1], { mask: input }), expected);
});

test("an image is pooled to an image", async () => {
  const data = Uint8ClampedArray.of(0, 10, 255, 255, 3, 20, 255, 0);
  const [image, size] = [
    { data, width: 2, height: 1 },
    { width: 1, height: 2 },
  ];
  for (const [reduction, pixel] of [
    ["avg", [2, 15, 255, 128]],
    ["max", [3, 20, 255, 255]],
  ]) {
    const expected = { data: Uint8ClampedArray.of(...pixel, ...pixel), ...size };
    assert.deepEqual(await client.poolImage(image, reduction, size), expected);
  }
  for (const wrong of [
    [image, "sum", size],
    [image, "avg", [1, 1]],
    [null, "avg", size],
  ]) {
    await assert.rejects(client.poolImage(...wrong), { code: "INVALID_ARGUMENT" });
  }
});

test("a misspelt option is refused", () => {
  assert.throws(() => new Client(process.env.ADAPTPOOL_SERVER, { tlsCa: "ca.pem" }), /tlsCa/);
});

for (const [rpc, input] of Object.entries({ unary: small, stream: large })) {
  test(`aborting a ${rpc} call rejects with the reason, and leaves the client usable`, async () => {
    await client.getInfo();
    const controller = new AbortController();
    const { signal } = controller;
    const call = client.adaptiveMaxPool(input, [1], { signal });
    while (getEventListeners(signal, "abort").length === 0) await Promise.resolve();
    controller.abort(new Error("enough"));
    await assert.rejects(call, /enough/);
    await assert.rejects(client.getInfo({ signal }), /enough/);
    assert.deepEqual(getEventListeners(signal, "abort"), []);
    assert.equal((await client.adaptiveMaxPool(small, [1, 1])).output.data[0], 8);
  });
}

test("a closed client makes no more calls", async () => {
  const closed = new Client(process.env.ADAPTPOOL_SERVER);
  closed.close();
  await assert.rejects(closed.getInfo(), { code: "CANCELLED" });
});
