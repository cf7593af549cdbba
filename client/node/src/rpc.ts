// Single RPCs on one channel, as promises.

import { Readable, type Writable } from "node:stream";

import { fromBinary, toBinary } from "@bufbuild/protobuf";
import type { DescMessage, DescMethod, MessageShape } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";

import { fromStatus } from "./errors.js";
import { PoolingService, type PoolStreamResponse } from "./gen/adaptpool/v1/pooling_pb.js";
import { Reply, type Job, type Result } from "./request.js";
import { isTransient } from "./retries.js";

export interface Attempt {
  channel: grpc.Client;
  /** As `Date.now()` counts, or Infinity. */
  deadline: number;
  signal?: AbortSignal;
  metadata: grpc.Metadata;
}

export type Rpc<T> = (attempt: Attempt) => Promise<T>;

type Method<In, Out> = Pick<DescMethod, "name"> & { input: In; output: Out };

function describe<In extends DescMessage, Out extends DescMessage>(method: Method<In, Out>) {
  const serialize = (message: MessageShape<In>) => {
    const bytes = toBinary(method.input, message);
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  };
  const deserialize = (bytes: Buffer) => fromBinary(method.output, bytes);
  return [`/${PoolingService.typeName}/${method.name}`, serialize, deserialize] as const;
}

/** Waits for `call`'s result. The call is cancelled if the signal aborts, or the wait fails. */
async function settle<T>(call: { cancel(): void }, result: Promise<T>, signal?: AbortSignal) {
  const cancel = () => call.cancel();
  signal?.addEventListener("abort", cancel);
  try {
    return await result;
  } catch (error) {
    cancel();
    signal?.throwIfAborted();
    const { code, details = "" } = error as Partial<grpc.ServiceError>;
    if (typeof code !== "number") throw error;
    const failure = fromStatus(code, details);
    throw isTransient(failure) ? fromStatus(grpc.status.UNAVAILABLE, details) : failure;
  } finally {
    signal?.removeEventListener("abort", cancel);
  }
}

export function unary<In extends DescMessage, Out extends DescMessage>(
  method: Method<In, Out>,
  request: MessageShape<In>,
): Rpc<MessageShape<Out>> {
  return ({ channel, deadline, signal, metadata }) => {
    let call!: grpc.ClientUnaryCall;
    const response = new Promise<MessageShape<Out>>((resolve, reject) => {
      call = channel.makeUnaryRequest(
        ...describe(method),
        request,
        metadata,
        { deadline },
        (error, value) => (error ? reject(error) : resolve(value!)),
      );
    });
    return settle(call, response, signal);
  };
}

export function stream(job: Job, chunkBytes: number): Rpc<Result[]> {
  return ({ channel, deadline, signal, metadata }) => {
    const [path, , deserialize] = describe(PoolingService.method.poolStream);
    const asIs = (message: Buffer) => message;
    const call = channel.makeBidiStreamRequest(path, asIs, deserialize, metadata, { deadline });
    // Cancelling makes the call emit an error, which may come after the loop below has ended.
    call.on("error", () => {});
    Readable.from(job.stream(chunkBytes), { highWaterMark: 1 }).pipe(call as Writable);
    const read = async () => {
      const reply = new Reply();
      for await (const message of call) reply.readMessage(message as PoolStreamResponse);
      return reply.results();
    };
    return settle(call, read(), signal);
  };
}
