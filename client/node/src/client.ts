import { endianness } from "node:os";

import * as grpc from "@grpc/grpc-js";

import { Call, type Session } from "./call.js";
import { invalid } from "./errors.js";
import { mergeMetadata, type Metadata } from "./metadata.js";
import { pyramidCalls, type Pyramid } from "./pyramid.js";
import { Replicas } from "./replicas.js";
import type { AxisExplanation, ServerInfo } from "./reports.js";
import { Job, type Outcome, type Request, type Result } from "./request.js";
import { segmentSpec, type Segments } from "./segments.js";
import type { CallOptions } from "./send.js";
import {
  encodeSizes,
  type AdaptiveFields,
  type FixedFields,
  type OutputSize,
  type Spec,
} from "./spec.js";
import type { Input, MaxArray, Tensor, TensorInput, TypedArray } from "./tensor.js";
import type { TlsFiles } from "./tls.js";

export interface ClientOptions {
  /** The time allowed for one call, retries included. By default there is no deadline. */
  timeoutMs?: number;
  /**
   * How long a call is retried while the servers are busy or gone; a minute by default. A client
   * that has never reached a server also gives up after 4 s.
   */
  retryForMs?: number;
  /** Turns TLS on, also if it is empty. The client never falls back to plaintext. */
  tls?: TlsFiles;
  /** Headers for every call, such as a gateway's token. */
  metadata?: Metadata;
}

export interface PoolOptions extends CallOptions {
  /** A label for the server's log. */
  name?: string;
}

export type AdaptiveOptions = PoolOptions & AdaptiveFields;
export type FixedOptions = PoolOptions & FixedFields;
export type SegmentOptions = PoolOptions & Segments;
export type PyramidOptions = PoolOptions & Pyramid;

/** Four channels of 8 bits for each pixel, as in a canvas's `ImageData`. */
export interface Image<T = Uint8ClampedArray> {
  data: T;
  width: number;
  height: number;
}

/** A client of an adaptpool server. Leave an input unchanged until its call has settled. */
export class Client {
  readonly #session: Session;
  readonly #timeoutMs: number;
  readonly #metadata: grpc.Metadata;

  /**
   * Checks the options and the TLS files. Connecting is left to the first call.
   *
   * @param target Any gRPC target, or `A,B` for replicas. Calls go round-robin over all addresses.
   */
  constructor(target = "127.0.0.1:50051", options: ClientOptions = {}) {
    const { timeoutMs = Infinity, retryForMs = 60_000, tls, metadata, ...unknown } = options;
    // A misspelt TLS option must not leave the connection in plaintext.
    for (const key of Object.keys(unknown)) throw new TypeError(`unknown option ${key}`);
    if (endianness() !== "LE") throw new Error("big-endian machines are not supported");
    this.#session = { replicas: new Replicas(target, tls), retryForMs };
    this.#timeoutMs = timeoutMs;
    this.#metadata = mergeMetadata(new grpc.Metadata(), metadata);
  }

  /** As PyTorch's `adaptive_max_pool`, over as many axes as `outputSize` has entries. */
  adaptiveMaxPool<T extends TypedArray | Uint8ClampedArray>(
    input: Input<T>,
    outputSize: OutputSize,
    options: AdaptiveOptions = {},
  ): Promise<Result<MaxArray<T>>> {
    return this.#poolOne(input, { ...options, reduction: "max", outputSize }) as Promise<
      Result<MaxArray<T>>
    >;
  }

  /** As `adaptive_avg_pool`. 8- and 16-bit integers give float32, and wider ones float64. */
  adaptiveAvgPool(
    input: Input,
    outputSize: OutputSize,
    options: Omit<AdaptiveOptions, "returnIndices" | "indexDtype"> = {},
  ): Promise<Result> {
    return this.#poolOne(input, { ...options, reduction: "avg", outputSize });
  }

  /** As PyTorch's `max_pool`, over as many axes as `kernel` has entries. */
  maxPool<T extends TypedArray | Uint8ClampedArray>(
    input: Input<T>,
    kernel: readonly number[],
    options: FixedOptions = {},
  ): Promise<Result<MaxArray<T>>> {
    return this.#poolOne(input, { ...options, reduction: "max", kernel }) as Promise<
      Result<MaxArray<T>>
    >;
  }

  /** As `avg_pool`, so the divisor counts the padding unless `countPadding` is false. */
  avgPool(
    input: Input,
    kernel: readonly number[],
    options: Omit<FixedOptions, "returnIndices" | "indexDtype"> = {},
  ): Promise<Result> {
    const { countPadding = true } = options;
    return this.#poolOne(input, { ...options, reduction: "avg", kernel, countPadding });
  }

  /** Reduces each segment of one axis. An empty one gives 0 at the index -1. */
  async segmentPool(
    input: Input,
    reduction: Spec["reduction"],
    options: SegmentOptions,
  ): Promise<Result> {
    return this.#poolOne(input, segmentSpec(input, reduction, options ?? {}));
  }

  /**
   * Gives the levels from 1 on, and sends the input once. Level n of an avg, sum, max or min is one
   * pool of the input in blocks of `factors ** n`, so a mean is rounded once. A level of a mode or
   * median is made from the level before. A block at an edge may be short.
   */
  async pyramid(
    input: Input,
    reduction: Spec["reduction"],
    options: PyramidOptions,
  ): Promise<Tensor[]> {
    const { name, signal, timeoutMs, metadata, ...pyramid } = options ?? {};
    const call = this.#call({ signal, timeoutMs, metadata });
    const levels: Tensor[] = [];
    for (const specs of pyramidCalls(input, reduction, pyramid)) {
      const results = await call.pool(new Job({ input: levels.at(-1) ?? input, specs, name }));
      levels.push(...results.map(({ output }) => output));
      pyramidCalls(levels[0], reduction, pyramid); // Only now can it check a file's rank.
    }
    return levels;
  }

  /** Pools each channel of an image to `size`. Means are rounded to nearest even. */
  async poolImage(
    image: Image<Uint8ClampedArray | Uint8Array>,
    reduction: Exclude<Spec["reduction"], "sum">,
    size: { width: number; height: number },
    options: PoolOptions = {},
  ): Promise<Image> {
    if ((reduction as string) === "sum")
      throw invalid("reduction is sum, which an image cannot hold");
    const input: TensorInput = {
      data: image?.data,
      shape: [image?.height, image?.width, 4],
      dtype: "uint8",
    };
    // A missing size must not pass for null, which would keep the axis.
    const outputSize = [size?.height ?? NaN, size?.width ?? NaN];
    const outputDtype = reduction === "avg" ? "uint8" : undefined;
    const spec = { reduction, outputSize, channelsLast: true, outputDtype } as const;
    const [{ output }] = await this.pool(input, [spec], options);
    const [height, width] = output.shape;
    return { data: new Uint8ClampedArray(output.data.buffer), width, height };
  }

  /** Gives one result per spec. The input may have any size, and is sent once. */
  async pool(input: Input, specs: readonly Spec[], options: PoolOptions = {}): Promise<Result[]> {
    return this.#call(options).pool(new Job({ input, specs, name: options.name }));
  }

  /**
   * Gives, for each request, its results or the error that it alone failed with. Small requests
   * travel together. A failure of the whole batch, such as a timeout, rejects.
   */
  async poolBatch(requests: readonly Request[], options: CallOptions = {}): Promise<Outcome[]> {
    return this.#call(options).poolBatch(requests);
  }

  /** Gives each axis's windows, and the fixed pool that equals them if there is one. */
  async explain(
    inputSize: readonly number[],
    outputSize: OutputSize,
    options: CallOptions = {},
  ): Promise<AxisExplanation[]> {
    return this.#call(options).explain(
      encodeSizes(inputSize, "input_size"),
      encodeSizes(outputSize, "output_size"),
    );
  }

  /** Gives one server's version, limits and sources. */
  async getInfo(options: CallOptions = {}): Promise<ServerInfo> {
    return this.#call(options).getInfo();
  }

  /** Closes the connections once their RPCs have ended. Later calls fail with CANCELLED. */
  close(): void {
    this.#session.replicas.close();
  }

  async #poolOne(
    input: Input,
    { name, signal, timeoutMs, metadata, ...spec }: PoolOptions & Spec,
  ): Promise<Result> {
    return (await this.pool(input, [spec], { name, signal, timeoutMs, metadata }))[0];
  }

  #call({ signal, timeoutMs = this.#timeoutMs, metadata }: CallOptions): Call {
    const deadline = Math.ceil(Date.now() + timeoutMs);
    return new Call(this.#session, {
      deadline,
      signal,
      metadata: mergeMetadata(this.#metadata, metadata),
    });
  }
}
