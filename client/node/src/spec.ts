import { create, type MessageInitShape } from "@bufbuild/protobuf";

import { checkArray, choose, invalid } from "./errors.js";
import * as pb from "./gen/adaptpool/v1/pooling_pb.js";
import { encodeDtype, encodeInteger, encodeIntegers, encodeTensor } from "./tensor.js";
import type { Dtype, TensorInput } from "./tensor.js";

/** One size per pooled axis. `null` keeps the axis's length. */
export type OutputSize = readonly (number | null)[];

/** A box for ROI pooling, before scaling. Both corners are inside it. */
export type Region = readonly [batch: number, x1: number, y1: number, x2: number, y2: number];

/** The window of the cells from `start` up to, but not including, `end`. */
export type Span = readonly [start: number, end: number];

/** What to pool, and how. Set `outputSize`, `kernel` or `spans`: each entry is one pooled axis. */
export interface Spec {
  reduction: "max" | "min" | "avg" | "sum" | "mode" | "median";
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
  /** Each axis's windows, as pairs or a [K,2]. They may overlap, be empty or come in any order. */
  spans?: readonly (readonly Span[] | TensorInput)[];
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
  /** Also give the number of cells that each window kept. */
  returnCounts?: boolean;
  /** A window that keeps fewer cells gives what a window with no cell gives. */
  minCount?: number;
  /** For avg and sum, any float. For an avg of integers also the input's, rounded to nearest even. */
  outputDtype?: Dtype;
  /**
   * For an adaptive avg or sum. With "overlap", PyTorch's rule and avg's default, a cell on an edge
   * counts in both windows. With "area" each takes its share. A sum whose sizes do not divide must
   * choose.
   */
  windows?: "overlap" | "area";
  /** For avg and sum: finite floats of at least 0, shaped as a mask in which any axis may be 1. */
  weights?: TensorInput;
}

type FixedField = "stride" | "padding" | "dilation" | "ceilMode" | "countPadding";
type ShapingField = "outputSize" | "kernel" | "spans" | "regions" | "spatialScale";

/** The fields that a shorthand takes as options: those of any pool, and `Own`. */
type ShorthandFields<Own> = Omit<
  Spec,
  Exclude<"reduction" | ShapingField | FixedField | "lengths" | "windows", Own>
>;
export type AdaptiveFields = ShorthandFields<"lengths" | "windows">;
export type FixedFields = ShorthandFields<FixedField>;
export type SegmentFields = ShorthandFields<never>;

const KEEP_SIZE = -1;
const REDUCTIONS = {
  max: pb.Reduction.MAX,
  min: pb.Reduction.MIN,
  avg: pb.Reduction.AVG,
  sum: pb.Reduction.SUM,
  mode: pb.Reduction.MODE,
  median: pb.Reduction.MEDIAN,
};
const WINDOW_RULES = { overlap: pb.WindowRule.OVERLAP, area: pb.WindowRule.AREA };
const BOX_COLUMNS = ["batch", "x1", "y1", "x2", "y2"];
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

type Fields = Omit<MessageInitShape<typeof pb.SpecSchema>, "$typeName">;
/** `field` is the name to use in an error. A file has no `input`. */
type Encoder<T> = (value: T, field: string, input?: pb.Tensor) => Fields;

const ENCODERS: { [Key in keyof Required<Spec>]: Encoder<Required<Spec>[Key]> } = {
  reduction: (name, field) => ({ reduction: choose(REDUCTIONS, name, field) }),
  outputSize: (sizes, field) => ({ outputSize: encodeSizes(sizes, field) }),
  axis: (axis, field) => {
    if (axis !== (axis | 0)) throw invalid(`${field} is ${axis}, which no input has`);
    return { axis };
  },
  channelsLast: () => ({}), // It becomes `axis`, once the pooled axes can be counted.
  returnIndices: (returnIndices) => ({ returnIndices }),
  indexDtype: (name, field) => ({ indexDtype: choose(INDEX_DTYPES, name, field) }),
  kernel: (sizes, field) => ({ kernel: encodeSizes(sizes, field) }),
  stride: (sizes, field) => ({ stride: encodeSizes(sizes, field) }),
  padding: (sizes, field) => ({ padding: encodeSizes(sizes, field) }),
  dilation: (sizes, field) => ({ dilation: encodeSizes(sizes, field) }),
  ceilMode: (ceilMode) => ({ ceilMode }),
  countPadding: (countPadding) => ({ countPadding }),
  spans: (axes, field) => {
    checkArray(axes, field);
    return { spans: axes.map((spans, i) => encodeSpans(spans, `${field}[${i}]`)) };
  },
  lengths: (given, field, input) => {
    const lengths = encodeIntegers(given ?? [], field);
    // On the wire an empty list is no list, and would pool the padding too.
    if (given && lengths.length === 0 && (!input || input.shape[0] > 0)) {
      throw invalid(`${field} has 0 entries, but needs one for each of the input's items`);
    }
    return { lengths };
  },
  regions: (boxes, field) => ({ regions: boxes && encodeRows(boxes, BOX_COLUMNS, field) }),
  spatialScale: (spatialScale) => ({ spatialScale }),
  mask: (mask, field) => ({ mask: encodeTensor(mask, field) }),
  ignore: encodeIgnore,
  returnCounts: (returnCounts) => ({ returnCounts }),
  minCount: (count, field) => ({ minCount: encodeInteger(count, field) }),
  outputDtype: (name, field) => ({ outputDtype: encodeDtype(name, field) }),
  windows: (name, field) => ({ windows: choose(WINDOW_RULES, name, field) }),
  weights: (weights, field) => ({ weights: encodeTensor(weights, field) }),
};
const KEYS = Object.keys(ENCODERS) as (keyof Spec)[];

/** Checks only what the message cannot carry to the server. */
export function encodeSpec(spec: Spec, input: pb.Tensor | undefined, field: string): pb.Spec {
  for (const key of Object.keys(spec)) {
    if (!Object.hasOwn(ENCODERS, key)) throw invalid(`${field} has the unknown field ${key}`);
  }
  const fields: Fields = {};
  for (const key of KEYS.filter((key) => spec[key] !== undefined)) {
    const name = key.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
    Object.assign(fields, ENCODERS[key](spec[key] as never, `${field}.${name}`, input));
  }
  const message = create(pb.SpecSchema, fields);
  if (spec.channelsLast) {
    if (message.axis !== undefined) {
      throw invalid(`${field} has both axis and channelsLast, but may have one`);
    }
    message.axis =
      -(message.outputSize.length || message.kernel.length || message.spans.length) - 1;
  }
  return message;
}

/** A rounded value would match other cells, or none. */
function encodeIgnore(ignore: number | bigint, field: string, input?: pb.Tensor): Fields {
  if (typeof ignore === "bigint") {
    const value = Number(ignore);
    // First, since older servers have no other field.
    if (Number.isFinite(value) && BigInt(value) === ignore) return { ignore: value };
    if (BigInt.asIntN(64, ignore) === ignore) return { ignoreInt64: ignore };
    if (BigInt.asUintN(64, ignore) === ignore) return { ignoreUint64: ignore };
    throw invalid(`${field} is ${ignore}, which no dtype holds exactly`);
  }
  if (typeof ignore !== "number") throw invalid(`${field} must be a number or a bigint`);
  const isWide = input?.dtype === pb.Dtype.INT64 || input?.dtype === pb.Dtype.UINT64;
  if (isWide && Math.abs(ignore) > Number.MAX_SAFE_INTEGER) {
    throw invalid(`${field} is ${ignore}, which may have been rounded: pass a bigint`);
  }
  return { ignore };
}

function encodeSpans(spans: readonly Span[] | TensorInput, field: string): pb.Tensor {
  if ("data" in Object(spans)) return encodeTensor(spans as TensorInput, field);
  return encodeRows(spans as readonly Span[], ["start", "end"], field);
}

/** The server checks that those numbers are whole which must be. */
function encodeRows(rows: readonly (readonly number[])[], columns: string[], field: string) {
  checkArray(rows, field);
  const data = new Float64Array(rows.length * columns.length);
  for (const [i, row] of rows.entries()) {
    if (row?.length !== columns.length || !Array.from(row).every((x) => typeof x === "number")) {
      throw invalid(`${field}[${i}] must be the numbers [${columns.join(", ")}]`);
    }
    data.set(row, i * columns.length);
  }
  return encodeTensor({ data, shape: [rows.length, columns.length] }, field);
}
