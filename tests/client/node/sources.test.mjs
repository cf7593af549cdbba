// tests/client/languages/test_native_suites.py makes these files, and reads the server's log.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { inspect } from "node:util";

import { Client } from "../../../client/node/dist/index.js";

const client = new Client(process.env.ADAPTPOOL_SERVER);
after(() => client.close());

const specs = [{ reduction: "max", outputSize: [2] }];

test("a source's file stands for a tensor", async () => {
  const file = { file: "data/two.npz", member: "x" };
  assert.deepEqual((await client.getInfo()).sources, ["data"]);
  assert.deepEqual((await client.adaptiveMaxPool(file, [2])).output.data, Int16Array.of(5, 9));
  const pyramid = { factors: [3], levels: 2 };
  assert.deepEqual((await client.pyramid(file, "median", pyramid))[1].data, Int16Array.of(2));
  await assert.rejects(client.pyramid(file, "avg", pyramid), /output_dtype/);
  await assert.rejects(client.pyramid({ file: "data/row.npy" }, "max", pyramid), /factors/);
});

for (const [file, code] of [
  ["data/absent.npy", "NOT_FOUND"],
  ["data/cut.npy", "FAILED_PRECONDITION"],
]) {
  test(`${file} fails alone`, async () => {
    const requests = [file, "data/x.npy"].map((file) => ({ input: { file }, specs }));
    const [error, [result]] = await client.poolBatch(requests);
    const [alone] = await client.poolBatch(requests.slice(0, 1));
    assert.deepEqual([error.code, alone.code, ...result.output.data], [code, code, 5, 9]);
  });
}

test("the server gets metadata", async (t) => {
  const { ADAPTPOOL_SERVER, CLIENT_TRACE, CALL_TRACE } = process.env;
  const traced = new Client(ADAPTPOOL_SERVER, { metadata: { Traceparent: CLIENT_TRACE } });
  t.after(() => traced.close());
  const large = { data: new Uint8Array(5 << 20), shape: [5 << 20] };
  const metadata = { traceparent: CALL_TRACE };
  await traced.adaptiveMaxPool(large, [1], { metadata, name: "call's trace" });
  await traced.pool({ file: "data/x.npy" }, specs, { name: "client's trace" });
  assert.ok(!inspect(traced, { depth: null }).includes(CLIENT_TRACE));
});

test("wrong metadata is refused without being shown", async () => {
  const isRefusal = ({ code, message }) => code === "INVALID_ARGUMENT" && !/secret/.test(message);
  for (const metadata of [
    { authorization: "secret\n" },
    { authorization: undefined },
    { "authorization: secret": "" },
    { "a-bin": "secret" },
    { "Grpc-Timeout": "secret" },
    "secret",
    new Map([["a", "secret"]]),
  ]) {
    assert.throws(() => new Client(process.env.ADAPTPOOL_SERVER, { metadata }), isRefusal);
    await assert.rejects(client.getInfo({ metadata }), isRefusal);
  }
  await client.getInfo({ metadata: { "grpc-trace-bin": Buffer.of(0) } });
});

test("a tensor that also names a file is pooled itself", async () => {
  const input = { data: Int16Array.of(7, 8), shape: [2], file: "data/x.npy" };
  assert.deepEqual((await client.adaptiveMaxPool(input, [2])).output.data, input.data);
});
