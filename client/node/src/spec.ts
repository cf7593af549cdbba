import { create } from "@bufbuild/protobuf";

import { checkArray, invalid } from "./errors.js";
import * as pb from "./gen/adaptpool/v1/pooling_pb.js";
import { encodeIntegers, encodeTensor, type TensorInput } from "./tensor.js";

/** One size per pooled axis. `null` keeps the axis's length. */
export type OutputSize = readonly (number | null)[];

/** A box for ROI pooling, before scaling. Both corners are inside it. */
export type Region = readonly [batch: number, x1: number, y1: number, x2: number, y2: number];

/** What to pool, and how. Set `outputSize` or `kernel`: each entry stands for one pooled axis. */
export interface Spec {
  reduction: "max" | "min" | "avg" | "sum";
  outputSize?: OutputSize;
  /** The first pooled axis; a negative one counts from the end. By default the last are pooled. */
  axis?: number;
  /** Pool the axes before the last one. */
  channelsLast?: boolean;
  returnIndices?: boolean;
  /** The default, int64, comes as a BigInt64Array. */
  indexDtype?: "int64" | "int32";
  /** A fixed pool's window. `stride` defaults to it, `padding` to 0 and `dilation` to 1. */
  kernel?: readonly number[];
  stride?: readonly number[];
  padding?: readonly number[];
  dilation?: readonly number[];
  /** Keep a last window that overhangs the padded input, as PyTorch's `ceil_mode` does. */
  ceilMode?: boolean;
  /** An avg with padding must choose: PyTorch counts it by default, ONNX and Keras do not. */
  countPadding?: boolean;
  /** For each item of a padded batch, the valid length of the first pooled axis. */
  lengths?: Iterable<number | bigint>;
  /** Boxes that are each pooled to `outputSize`. `spatialScale` multiplies their corners. */
  regions?: readonly Region[];
  spatialScale?: number;
  /**
   * Integers, where 0 leaves a cell out. Its shape is that of the pooled axes, of axis 0 and then
   * those, or of the whole input.
   */
  mask?: TensorInput;
  /** Cells equal to this number, or NaN, are left out. */
  ignore?: number | bigint;
}

const KEEP_SIZE = -1;
const REDUCTIONS = {
  max: pb.Reduction.MAX,
  min: pb.Reduction.MIN,
  avg: pb.Reduction.AVG,
  sum: pb.Reduction.SUM,
};
const INDEX_DTYPES = { int64: pb.Dtype.INT64, int32: pb.Dtype.INT32 };

export function encodeSizes(sizes: OutputSize, field: string): bigint[] {
  const given: unknown = sizes;
  if (!Array.isArray(given) || sizes.includes(KEEP_SIZE)) {
    throw invalid(`${field} is ${String(given)}, but must be an array of sizes or nulls`);
  }
  return encodeIntegers(
    sizes.map((size) => size ?? KEEP_SIZE),
    field,
  );
}

/** Checks only what the message cannot carry to the server. */
export function encodeSpec(spec: Spec, { dtype, shape }: pb.Tensor, field: string): pb.Spec {
  const {
    reduction,
    outputSize = [],
    axis,
    channelsLast,
    returnIndices,
    indexDtype = "int64",
    kernel = [],
    stride = [],
    padding = [],
    dilation = [],
    ceilMode,
    countPadding,
    lengths,
    regions,
    spatialScale,
    mask,
    ignore,
    ...unknown
  } = spec;
  for (const key of Object.keys(unknown)) {
    throw invalid(`${field} has the unknown field ${key}`);
  }
  if (axis !== undefined && channelsLast) {
    throw invalid(`${field} has both axis and channelsLast, but may have one`);
  }
  if (axis !== undefined && axis !== (axis | 0)) {
    throw invalid(`${field}.axis is ${axis}, which no input has`);
  }
  const message = create(pb.SpecSchema, {
    reduction: choose(REDUCTIONS, reduction, `${field}.reduction`),
    outputSize: encodeSizes(outputSize, `${field}.output_size`),
    axis: channelsLast ? -(outputSize.length || kernel.length) - 1 : axis,
    returnIndices,
    indexDtype: choose(INDEX_DTYPES, indexDtype, `${field}.index_dtype`),
    kernel: encodeSizes(kernel, `${field}.kernel`),
    stride: encodeSizes(stride, `${field}.stride`),
    padding: encodeSizes(padding, `${field}.padding`),
    dilation: encodeSizes(dilation, `${field}.dilation`),
    ceilMode,
    countPadding,
    lengths: encodeIntegers(lengths ?? [], `${field}.lengths`),
    regions: regions && encodeRegions(regions, `${field}.regions`),
    spatialScale,
    mask: mask === undefined ? mask : encodeTensor(mask, `${field}.mask`),
    ignore: ignore === undefined ? ignore : encodeIgnore(ignore, dtype, `${field}.ignore`),
  });
  // On the wire an empty list is no list, and would pool the padding too.
  if (lengths && message.lengths.length === 0 && shape[0] > 0) {
    throw invalid(`${field}.lengths has 0 entries, but the input has ${shape[0]} items`);
  }
  return message;
}

function choose<T>(choices: Record<string, T>, name: string, field: string): T {
  if (!Object.hasOwn(choices, name)) {
    throw invalid(`${field} is ${name}, but must be one of ${Object.keys(choices).join(", ")}`);
  }
  return choices[name];
}

/** A rounded value would match other cells, or none. */
function encodeIgnore(ignore: number | bigint, input: pb.Dtype, field: string): number {
  const value = Number(ignore);
  if (typeof ignore === "bigint") {
    if (Number.isFinite(value) && BigInt(value) === ignore) return value;
    throw invalid(`${field} is ${ignore}, which a float64 cannot hold exactly`);
  }
  if (typeof ignore !== "number") throw invalid(`${field} must be a number or a bigint`);
  const isWide = input === pb.Dtype.INT64 || input === pb.Dtype.UINT64;
  if (isWide && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
    throw invalid(`${field} is ${value}, which may have been rounded: pass a bigint`);
  }
  return value;
}

function encodeRegions(regions: readonly Region[], field: string): pb.Tensor {
  checkArray(regions, field);
  const data = new Float64Array(regions.length * 5);
  regions.forEach((region, i) => {
    if (region?.length !== 5) {
      throw invalid(`${field}[${i}] must be [batch, x1, y1, x2, y2]`);
    }
    data.set(region, i * 5);
  });
  return encodeTensor({ data, shape: [regions.length, 5] }, field);
}
