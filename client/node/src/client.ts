import { endianness } from "node:os";

import { Call, type Session } from "./call.js";
import { invalid } from "./errors.js";
import { Replicas } from "./replicas.js";
import type { AxisExplanation, ServerInfo } from "./reports.js";
import { Job, type Outcome, type Request, type Result } from "./request.js";
import type { CallOptions } from "./send.js";
import { encodeSizes, type AdaptiveFields, type OutputSize, type Spec } from "./spec.js";
import type { MaxArray, TensorInput, TypedArray } from "./tensor.js";
import type { TlsFiles } from "./tls.js";

export interface ClientOptions {
  /** The time allowed for one call, retries included. By default there is no deadline. */
  timeoutMs?: number;
  /**
   * How long a call is retried while the servers are busy or gone; a minute by default. A client
   * that has never reached a server gives up within 5 s at the latest.
   */
  retryForMs?: number;
  /** Turns TLS on, also if it is empty. The client never falls back to plaintext. */
  tls?: TlsFiles;
}

export interface PoolOptions extends CallOptions {
  /** A label for the server's log. */
  name?: string;
}

export type AdaptiveOptions = PoolOptions & AdaptiveFields;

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

  /**
   * Checks the options and the TLS files. Connecting is left to the first call.
   *
   * @param target Any gRPC target, or `A,B` for replicas. Calls go round-robin over all addresses.
   */
  constructor(target = "127.0.0.1:50051", options: ClientOptions = {}) {
    const { timeoutMs = Infinity, retryForMs = 60_000, tls, ...unknown } = options;
    // A misspelt TLS option must not leave the connection in plaintext.
    for (const key of Object.keys(unknown)) throw new TypeError(`unknown option ${key}`);
    if (endianness() !== "LE") throw new Error("big-endian machines are not supported");
    this.#session = { replicas: new Replicas(target, tls), retryForMs };
    this.#timeoutMs = timeoutMs;
  }

  /** As PyTorch's `adaptive_max_pool`, over as many axes as `outputSize` has entries. */
  adaptiveMaxPool<T extends TypedArray | Uint8ClampedArray>(
    input: TensorInput<T>,
    outputSize: OutputSize,
    options: AdaptiveOptions = {},
  ): Promise<Result<MaxArray<T>>> {
    return this.#adaptive("max", input, outputSize, options) as Promise<Result<MaxArray<T>>>;
  }

  /** As `adaptive_avg_pool`. 8- and 16-bit integers give float32, and wider ones float64. */
  adaptiveAvgPool(
    input: TensorInput,
    outputSize: OutputSize,
    options: Omit<AdaptiveOptions, "returnIndices" | "indexDtype"> = {},
  ): Promise<Result> {
    return this.#adaptive("avg", input, outputSize, options);
  }

  /** Pools each channel of an image to `size`. Means are rounded to the nearest level. */
  async poolImage(
    image: Image<Uint8ClampedArray | Uint8Array>,
    reduction: "max" | "min" | "avg",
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
    const [{ output }] = await this.pool(
      input,
      [{ reduction, outputSize, channelsLast: true }],
      options,
    );
    const [height, width] = output.shape;
    return { data: new Uint8ClampedArray(output.data as Uint8Array | Float32Array), width, height };
  }

  /** Gives one result per spec. The input may have any size, and is sent once. */
  async pool(
    input: TensorInput,
    specs: readonly Spec[],
    options: PoolOptions = {},
  ): Promise<Result[]> {
    return this.#call(options).pool(new Job({ input, specs, name: options.name }));
  }

  /**
   * Gives, for each request, its results or the error that it alone failed with. Small requests
   * travel together. A failure of the whole batch, such as a timeout, rejects.
   */
  poolBatch(requests: readonly Request[], options: CallOptions = {}): Promise<Outcome[]> {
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

  /** Gives one server's version and limits. */
  getInfo(options: CallOptions = {}): Promise<ServerInfo> {
    return this.#call(options).getInfo();
  }

  /** Closes the connections once their RPCs have ended. Later calls fail with CANCELLED. */
  close(): void {
    this.#session.replicas.close();
  }

  async #adaptive(
    reduction: Spec["reduction"],
    input: TensorInput,
    outputSize: OutputSize,
    { name, signal, timeoutMs, ...spec }: AdaptiveOptions,
  ): Promise<Result> {
    const specs = [{ ...spec, reduction, outputSize }];
    return (await this.pool(input, specs, { name, signal, timeoutMs }))[0];
  }

  #call({ signal, timeoutMs = this.#timeoutMs }: CallOptions): Call {
    return new Call(this.#session, { deadline: Math.ceil(Date.now() + timeoutMs), signal });
  }
}
