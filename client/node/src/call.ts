// Which RPCs a call takes: first contact, streaming and the splitting of batches.

import { create } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";

import { checkArray, fromStatus, hasCode } from "./errors.js";
import * as pb from "./gen/adaptpool/v1/pooling_pb.js";
import type { Replicas } from "./replicas.js";
import { decodeAxis, decodeInfo, type AxisExplanation, type ServerInfo } from "./reports.js";
import { FRAMING_BYTES, Job, Reply, type Outcome, type Request, type Result } from "./request.js";
import { Retries } from "./retries.js";
import { stream, unary, type Rpc } from "./rpc.js";
import { send, type CallBounds } from "./send.js";

const STREAM_ABOVE_BYTES = 4 << 20;
const CHUNK_BYTES = 1 << 20;
const BATCH_ITEMS = 1024;
const METHODS = pb.PoolingService.method;

/** What the calls of one client share. */
export interface Session {
  readonly replicas: Replicas;
  readonly retryForMs: number;
  /** The server's limit on a request. Known once a server has answered. */
  maxMessageSize?: number;
}

/** One method call of a client, whose bounds cover all of its RPCs. */
export class Call {
  constructor(
    private readonly session: Session,
    private readonly bounds: CallBounds,
  ) {}

  async pool(job: Job): Promise<Result[]> {
    const limit = await this.#connect();
    const streams = job.data.length > STREAM_ABOVE_BYTES || job.messageBytes > limit;
    try {
      if (streams) return await this.#stream(job, limit);
      return new Reply().readResponse(await this.#send(unary(METHODS.pool, job.message))).results();
    } catch (error) {
      if (!hasCode(error, "RESOURCE_EXHAUSTED")) throw error;
      // The outputs may be too large for one reply, or a restart may have changed the limit.
      const current = (await this.getInfo()).limits.maxMessageSize;
      if (streams && current === limit) throw error;
      return this.#stream(job, current);
    }
  }

  async poolBatch(requests: readonly Request[]): Promise<Outcome[]> {
    checkArray(requests, "requests");
    const outcomes = new Array<Outcome>(requests.length);
    let group = new Map<number, Job>();
    let used = 0;
    const flush = async () => {
      const done = group.size > 0 ? await this.#poolGroup([...group.values()]) : [];
      [...group.keys()].forEach((key, i) => (outcomes[key] = done[i]));
      [group, used] = [new Map<number, Job>(), 0];
    };
    for (const [key, request] of requests.entries()) {
      let job: Job;
      try {
        job = new Job(request);
      } catch (error) {
        outcomes[key] = asOutcome(error);
        continue;
      }
      const capacity = Math.min(STREAM_ABOVE_BYTES, await this.#connect());
      if (used + job.messageBytes > capacity || group.size === BATCH_ITEMS) await flush();
      group.set(key, job);
      used += job.messageBytes;
    }
    await flush();
    return outcomes;
  }

  async explain(inputSize: bigint[], outputSize: bigint[]): Promise<AxisExplanation[]> {
    await this.#connect();
    const request = create(pb.ExplainRequestSchema, { inputSize, outputSize });
    return (await this.#send(unary(METHODS.explain, request))).axes.map(decodeAxis);
  }

  async getInfo(): Promise<ServerInfo> {
    const request = create(pb.GetInfoRequestSchema);
    const info = decodeInfo(await this.#send(unary(METHODS.getInfo, request)));
    this.session.maxMessageSize = info.limits.maxMessageSize;
    return info;
  }

  /** Returns the server's message limit. */
  async #connect(): Promise<number> {
    return this.session.maxMessageSize ?? (await this.getInfo()).limits.maxMessageSize;
  }

  #stream(job: Job, limit: number): Promise<Result[]> {
    const headerBytes = job.messageBytes - job.data.length;
    if (headerBytes > limit) {
      throw fromStatus(
        status.RESOURCE_EXHAUSTED,
        `the specs with their masks, weights and spans take ${headerBytes} bytes, but ` +
          `--max-message-size is ${limit}; split the job, or leave cells out by ignore`,
      );
    }
    return this.#send(stream(job, Math.max(1, Math.min(CHUNK_BYTES, limit - FRAMING_BYTES))));
  }

  /** Pools jobs in one batch, or in halves if the server cannot take them together. */
  async #poolGroup(jobs: Job[]): Promise<Outcome[]> {
    if (jobs.length === 1) return [await this.pool(jobs[0]).catch(asOutcome)];
    const requests = jobs.map((job) => job.message);
    let items: pb.BatchItem[];
    try {
      const request = create(pb.PoolBatchRequestSchema, { requests });
      ({ items } = await this.#send(unary(METHODS.poolBatch, request)));
    } catch (error) {
      if (!hasCode(error, "RESOURCE_EXHAUSTED")) throw error;
      const half = jobs.length >> 1;
      const first = await this.#poolGroup(jobs.slice(0, half));
      return first.concat(await this.#poolGroup(jobs.slice(half)));
    }
    if (items.length !== jobs.length) {
      throw fromStatus(status.INTERNAL, `${jobs.length} requests got ${items.length} replies`);
    }
    const outcomes = items.map(({ code, message, response }) =>
      code === 0 ? new Reply().readResponse(response).results() : fromStatus(code, message),
    );
    for (const [i, job] of jobs.entries()) {
      // Alone, the job may yet fit, as a stream.
      if (hasCode(outcomes[i], "RESOURCE_EXHAUSTED")) [outcomes[i]] = await this.#poolGroup([job]);
    }
    return outcomes;
  }

  #send<T>(rpc: Rpc<T>): Promise<T> {
    const { replicas, retryForMs, maxMessageSize } = this.session;
    const retries = new Retries(replicas.target, retryForMs, maxMessageSize !== undefined);
    return send(rpc, replicas, retries, this.bounds);
  }
}

/** Returns an error that is one request's own, and throws one that is the whole batch's. */
function asOutcome(error: unknown): Outcome {
  if (hasCode(error, "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "NOT_FOUND", "FAILED_PRECONDITION"))
    return error;
  throw error;
}
