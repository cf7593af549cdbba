import { create } from "@bufbuild/protobuf";

import { AdaptpoolError, choose, invalid } from "./errors.js";
import * as pb from "./gen/adaptpool/v1/pooling_pb.js";

// The first dtype that names an array is that array's default.
const DTYPES = {
  float32: [pb.Dtype.FLOAT32, Float32Array],
  float64: [pb.Dtype.FLOAT64, Float64Array],
  int8: [pb.Dtype.INT8, Int8Array],
  int16: [pb.Dtype.INT16, Int16Array],
  int32: [pb.Dtype.INT32, Int32Array],
  int64: [pb.Dtype.INT64, BigInt64Array],
  uint8: [pb.Dtype.UINT8, Uint8Array],
  uint16: [pb.Dtype.UINT16, Uint16Array],
  uint32: [pb.Dtype.UINT32, Uint32Array],
  uint64: [pb.Dtype.UINT64, BigUint64Array],
  float16: [pb.Dtype.FLOAT16, Uint16Array],
  bfloat16: [pb.Dtype.BFLOAT16, Uint16Array],
} as const;
const NAMES = Object.keys(DTYPES) as Dtype[];

export type Dtype = keyof typeof DTYPES;

export type TypedArray =
  | Float32Array
  | Float64Array
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint16Array
  | Uint32Array
  | BigUint64Array;

/** The array that holds the maximum of a `T`: a Buffer or a canvas's pixels give a Uint8Array. */
export type MaxArray<T> = T extends Uint8Array | Uint8ClampedArray ? Uint8Array : T;

/** A dense, row-major tensor. */
export interface Tensor<T extends TypedArray = TypedArray> {
  data: T;
  shape: number[];
  dtype: Dtype;
}

/** `dtype` follows from the array, but for float16 and bfloat16: those are a Uint16Array of bits. */
export interface TensorInput<T = TypedArray | Uint8ClampedArray> {
  data: T;
  shape: readonly number[];
  dtype?: Dtype;
}

/** An input that the server reads for itself. */
export interface FileInput {
  /** NAME/path, of a .npy, .npz or .safetensors file in the server's `--source NAME=DIR`. */
  file: string;
  /** The tensor's name in an archive that holds several. */
  member?: string;
}

export type Input<T = TypedArray | Uint8ClampedArray> = TensorInput<T> | FileInput;

/** A tensor may have other properties, such as the `file` that its data came from. */
export function isFile(input: Input): input is FileInput {
  return typeof (input as FileInput)?.file === "string" && !("data" in input);
}

export function encodeDtype(name: Dtype, field: string): pb.Dtype {
  return choose<(typeof DTYPES)[Dtype]>(DTYPES, name, field)[0];
}

export function bytesOf(data: ArrayBufferView): Uint8Array {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

export function encodeInteger(value: number | bigint, field: string): bigint {
  if (!Number.isSafeInteger(typeof value === "bigint" ? Number(value) : value)) {
    throw invalid(`${field} is ${String(value)}, but must be a whole number below 2^53`);
  }
  return BigInt(value);
}

export function encodeIntegers(values: Iterable<number | bigint>, field: string): bigint[] {
  if (!(Symbol.iterator in Object(values))) throw invalid(`${field} must be an array of integers`);
  return Array.from(values, (value, i) => encodeInteger(value, `${field}[${i}]`));
}

export function dtypeOf(tensor: TensorInput, field: string): Dtype {
  if (!tensor) throw invalid(`${field} is missing`);
  const { data, dtype } = tensor;
  // The tag, unlike instanceof, also knows arrays from another realm, such as Jest's.
  const array = String(data?.[Symbol.toStringTag]).replace("Clamped", "");
  const fitting = NAMES.filter((name) => DTYPES[name][1].name === array);
  if (fitting.length === 0) {
    throw invalid(`${field}.data must be a typed array, such as a Float32Array`);
  }
  if (dtype !== undefined && !fitting.includes(dtype)) {
    throw invalid(`${field}.dtype is ${dtype}, but a ${array} holds ${fitting.join(" or ")}`);
  }
  return dtype ?? fitting[0];
}

/** The message's data is a view of the caller's memory. */
export function encodeTensor(tensor: TensorInput, field: string): pb.Tensor {
  return create(pb.TensorSchema, {
    dtype: DTYPES[dtypeOf(tensor, field)][0],
    shape: encodeIntegers(tensor.shape, `${field}.shape`),
    data: bytesOf(tensor.data),
  });
}

/** A tensor of zeros with the dtype and shape of one in a reply. */
export function allocateFor(message: pb.Tensor): Tensor {
  const dtype = NAMES.find((name) => DTYPES[name][0] === message.dtype);
  if (dtype === undefined) {
    throw new AdaptpoolError("INTERNAL", `the reply has the unknown dtype ${message.dtype}`);
  }
  const shape = message.shape.map(Number);
  return { data: new DTYPES[dtype][1](shape.reduce((a, b) => a * b, 1)), shape, dtype };
}
