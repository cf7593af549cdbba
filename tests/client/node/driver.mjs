// Drives the TypeScript client. tests/client/languages/drivers.py gives the protocol.

import { createInterface } from "node:readline";

import { Client } from "../../../client/node/dist/index.js";

const CODES = {
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  RESOURCE_EXHAUSTED: 8,
  INTERNAL: 13,
  UNAVAILABLE: 14,
};

const options = JSON.parse(process.argv[2]);
const { tls_ca: ca, tls_cert: cert, tls_key: key } = options;
const client = new Client(options.target, {
  timeoutMs: options.timeout && options.timeout * 1000,
  retryForMs: options.retry_for && options.retry_for * 1000,
  tls: ca || cert || key ? { ca, cert, key } : undefined,
});
let data = new Float32Array();

async function perform({ shape, output_size: outputSize, items }) {
  if (!shape) return { value: (await client.getInfo()).limits.maxCalls };
  const length = shape.reduce((a, b) => a * b);
  if (data.length !== length) data = new Float32Array(length).map((_, i) => i % 251);
  const request = { input: { data, shape }, specs: [{ reduction: "avg", outputSize }] };
  const start = performance.now();
  const outcomes = items
    ? await client.poolBatch(Array(items).fill(request))
    : [await client.pool(request.input, request.specs)];
  const seconds = (performance.now() - start) / 1000;
  let value = 0;
  for (const outcome of outcomes) {
    if (outcome instanceof Error) throw outcome;
    const values = outcome[0].output.data;
    for (let i = 0; i < values.length; i++) value += values[i];
  }
  return { value, seconds };
}

console.log("ready");
for await (const line of createInterface(process.stdin)) {
  const reply = await perform(JSON.parse(line)).catch((error) => ({
    code: CODES[error.code] ?? 2,
    message: error.message,
  }));
  console.log(JSON.stringify({ code: 0, ...reply }));
}
