// Fixed pools, segments and pyramids, against the server at $ADAPTPOOL_SERVER.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Client } from "../../../client/node/dist/index.js";

const client = new Client(process.env.ADAPTPOOL_SERVER);
after(() => client.close());

const tokens = { data: Float32Array.of(1, 5, 2, 3, 9, 4), shape: [6, 1] };
const refusal = (message) => ({ code: "INVALID_ARGUMENT", message });

test("the fixed pools have PyTorch's defaults", async () => {
  const x = { data: Uint8Array.of(4, 2, 8), shape: [3] };
  const valuesOf = async (call) => (await call).output.data;
  assert.deepEqual(await valuesOf(client.maxPool(x, [2])), Uint8Array.of(4));
  assert.deepEqual(await valuesOf(client.avgPool(x, [2], { padding: [1] })), Float32Array.of(2, 5));
  const options = { padding: [1], countPadding: false, outputDtype: "uint8" };
  assert.deepEqual(await valuesOf(client.avgPool(x, [2], options)), Uint8Array.of(4, 5));
});

test("segments are given by offsets or spans", async () => {
  const options = { offsets: BigInt64Array.of(0n, 4n, 4n, 6n), returnIndices: true, name: "a" };
  const { output, indices } = await client.segmentPool(tokens, "max", options);
  assert.deepEqual([...output.data, ...indices.data], [5, 0, 9, 1n, -1n, 4n]);
  const sums = await client.segmentPool(tokens, "sum", { spans: [[3, 6]], channelsLast: true });
  assert.deepEqual(sums.output, { data: Float32Array.of(16), shape: [1, 1], dtype: "float32" });
});

for (const [options, message] of [
  [{ offsets: [0, 4, 3] }, /offsets\[2\] is 3/],
  [{ offsets: [-1, 3] }, /offsets\[0\] is -1/],
  [{ offsets: [0, 7] }, /offsets\[1\] is 7/],
  [{ offsets: [0, 2], axis: -1 }, /offsets\[1\] is 2/],
  [{ offsets: [0, 1.5] }, /offsets\[1\] is 1.5/],
  [{ offsets: [] }, /offsets has 0 entries/],
  [undefined, /either offsets or spans/],
]) {
  test(`wrong segments are refused with ${message}`, async () => {
    await assert.rejects(client.segmentPool(tokens, "sum", options), refusal(message));
  });
}

test("the pyramid of means is rounded once", async () => {
  const x = { data: Uint8Array.of(0, 1, 1, 1, 9), shape: [1, 5, 1] };
  const levels = await client.pyramid(x, "avg", { factors: [1, 2, 1], levels: 64 });
  assert.deepEqual(levels[0], { data: Uint8Array.of(0, 1, 9), shape: [1, 3, 1], dtype: "uint8" });
  assert.deepEqual([...levels[1].data, ...levels[63].data], [1, 9, 2]);
});

test("a level of modes is made from the one before", async () => {
  const x = { data: Int16Array.of(7, 7, 7, 2, 0, 5), shape: [6] };
  const levels = await client.pyramid(x, "mode", { factors: [2], levels: 2, ignore: 0 });
  assert.deepEqual(
    levels.map(({ data }) => data.join()),
    ["7,2,5", "2,5"],
  );
});

for (const [options, message] of [
  [{ factors: [2], levels: 1 }, /factors is \[2\]/],
  [{ factors: [1, 1], levels: 1 }, /factors is \[1,1\]/],
  [{ factors: [2, 0], levels: 1 }, /factors is \[2,0\]/],
  [{ factors: [2, 1] }, /levels is undefined/],
  [{ factors: [2, 1], levels: 1, stride: [1] }, /no option stride/],
  [undefined, /factors must be an array/],
]) {
  test(`a wrong pyramid is refused with ${message}`, async () => {
    await assert.rejects(client.pyramid(tokens, "max", options), refusal(message));
  });
}
