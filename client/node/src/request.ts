import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

import { AdaptpoolError, checkArray, invalid } from "./errors.js";
import * as pb from "./gen/adaptpool/v1/pooling_pb.js";
import { encodeSpec, type Spec } from "./spec.js";
import { allocateFor, bytesOf, encodeTensor, isFile } from "./tensor.js";
import type { Input, Tensor, TypedArray } from "./tensor.js";

/** One item of a batch. `name` labels it in the server's log. */
export interface Request {
  input: Input;
  specs: readonly Spec[];
  name?: string;
}

/** What one spec gives. It has `indices` and `counts` only if the spec asks for them. */
export interface Result<T extends TypedArray = TypedArray> {
  output: Tensor<T>;
  indices?: Tensor<BigInt64Array | Int32Array>;
  counts?: Tensor<BigInt64Array>;
}

/** The results of one request of a batch, or the error that it alone failed with. */
export type Outcome = Result[] | AdaptpoolError;

/** More than the tags and lengths that go around one input. */
export const FRAMING_BYTES = 32;

/** A message of one field, in one copy. `toBinary` takes two, and clears the memory first. */
function frame(field: number, bytes: Uint8Array): Buffer {
  const prefix = new BinaryWriter().tag(field, WireType.LengthDelimited).uint32(bytes.length);
  return Buffer.concat([prefix.finish(), bytes]);
}

/** An encoded request. Its input is the caller's memory, and is read each time that it is sent. */
export class Job {
  readonly message: pb.PoolRequest;
  readonly data: Uint8Array;
  readonly messageBytes: number;
  readonly #header: Uint8Array;

  constructor(request: Request) {
    try {
      const { input, specs, name } = request;
      const tensor = isFile(input) ? undefined : encodeTensor(input, "input");
      checkArray(specs, "specs");
      const header = create(pb.PoolRequestSchema, {
        input: tensor && { dtype: tensor.dtype, shape: tensor.shape },
        file: isFile(input) ? { name: input.file, member: input.member } : undefined,
        specs: specs.map((spec, i) => encodeSpec(spec, tensor, `specs[${i}]`)),
        name,
      });
      this.message = { ...header, input: tensor };
      this.data = tensor?.data ?? new Uint8Array();
      this.#header = toBinary(pb.PoolRequestSchema, header);
    } catch (error) {
      if (error instanceof AdaptpoolError) throw error;
      throw invalid(`the request is malformed: ${(error as Error).message}`);
    }
    this.messageBytes = this.#header.length + this.data.length + FRAMING_BYTES;
  }

  /** The serialized PoolStreamRequests. */
  *stream(chunkBytes: number): Generator<Buffer> {
    const fields = pb.PoolStreamRequestSchema.field;
    yield frame(fields.header.number, this.#header);
    for (let start = 0; start < this.data.length; start += chunkBytes) {
      yield frame(fields.chunk.number, this.data.subarray(start, start + chunkBytes));
    }
  }
}

/** A job's results, filled from one response or from a stream's messages. */
export class Reply {
  #results: Result[] = [];
  readonly #unfilled: Uint8Array[] = [];

  readResponse(response?: pb.PoolResponse): this {
    this.#results = (response?.results ?? []).map((result) => {
      // In the order of their bytes. A missing output is read as one with no dtype, an error.
      const messages = { ...result, output: result.output ?? create(pb.TensorSchema) };
      const tensors = pb.ResultSchema.fields.flatMap(({ localName }) => {
        const message = messages[localName as keyof Result];
        return message ? [[localName, this.#readTensor(message)]] : [];
      });
      return Object.fromEntries(tensors) as Result;
    });
    return this;
  }

  readMessage({ part }: pb.PoolStreamResponse): void {
    if (part.case === "header") this.readResponse(part.value);
    if (part.case === "chunk") this.#fill(part.value);
  }

  results(): Result[] {
    if (this.#unfilled.length > 0 || this.#results.length === 0) {
      throw new AdaptpoolError("INTERNAL", "the reply is short of its shapes");
    }
    return this.#results;
  }

  #readTensor(message: pb.Tensor): Tensor {
    const tensor = allocateFor(message);
    if (tensor.data.length > 0) this.#unfilled.push(bytesOf(tensor.data));
    this.#fill(message.data);
    return tensor;
  }

  #fill(chunk: Uint8Array): void {
    if (chunk.length === 0) return;
    const memory = this.#unfilled.shift();
    if (memory === undefined || chunk.length > memory.length) {
      throw new AdaptpoolError("INTERNAL", "the reply overruns its shapes");
    }
    memory.set(chunk);
    if (chunk.length < memory.length) this.#unfilled.unshift(memory.subarray(chunk.length));
  }
}
