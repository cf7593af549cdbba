import { invalid } from "./errors.js";
import type { SegmentFields, Span, Spec } from "./spec.js";
import { encodeIntegers, isFile, type Input, type TensorInput } from "./tensor.js";

/** Set `offsets` or `spans`. The axis is 0, unless `axis` or `channelsLast` picks another. */
export interface Segments extends SegmentFields {
  /** The K + 1 edges of K segments that follow each other. */
  offsets?: Iterable<number | bigint>;
  /** Pairs or a [K,2]. They may overlap, be empty or come in any order. */
  spans?: readonly Span[] | TensorInput;
}

export function segmentSpec(
  input: Input,
  reduction: Spec["reduction"],
  { offsets, spans, ...fields }: Segments,
): Spec {
  if (!offsets === !spans) throw invalid("segmentPool takes either offsets or spans");
  const axis = fields.axis ?? (fields.channelsLast ? undefined : 0);
  const length = isFile(input) ? undefined : input?.shape?.at?.(axis ?? -2);
  return { ...fields, reduction, axis, spans: [spans ?? spansBetween(offsets!, length)] };
}

function spansBetween(offsets: Iterable<number | bigint>, length = Infinity): Span[] {
  const edges = encodeIntegers(offsets, "offsets").map(Number);
  if (edges.length === 0) throw invalid("offsets has 0 entries, but K segments need K + 1");
  const spans = edges.map((end, i): Span => {
    const start = edges[i - 1] ?? 0;
    if (end < start) throw invalid(`offsets[${i}] is ${end}, but must be at least ${start}`);
    if (end > length) throw invalid(`offsets[${i}] is ${end}, but the axis's length is ${length}`);
    return [start, end];
  });
  return spans.slice(1);
}
