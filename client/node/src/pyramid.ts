import { invalid } from "./errors.js";
import type { Spec } from "./spec.js";
import { dtypeOf, encodeIntegers, isFile, type Input } from "./tensor.js";

const MOST_LEVELS = 64;
// No axis is longer, so a larger kernel would give the same.
const LONGEST_KERNEL = 2 ** 40;

/** By default only a sum changes the dtype. An avg of a file must set `outputDtype`. */
export interface Pyramid extends Pick<Spec, "ignore" | "outputDtype"> {
  /** What a level shrinks each axis by. Those above 1 lie within three neighbouring axes. */
  factors: readonly number[];
  levels: number;
}

/** The specs of each call. The first call pools the input, and each other the last output. */
export function pyramidCalls(
  input: Input,
  reduction: Spec["reduction"],
  { factors, levels, ignore, outputDtype, ...unknown }: Pyramid,
): Spec[][] {
  for (const key of Object.keys(unknown)) throw invalid(`pyramid has no option ${key}`);
  const sizes = encodeIntegers(factors, "factors").map(Number);
  const axes = [...sizes.keys()].filter((axis) => sizes[axis] !== 1);
  const pooled = axes.length > 0 ? sizes.slice(axes[0], axes[axes.length - 1] + 1) : [];
  const rank = isFile(input) ? sizes.length : input?.shape?.length;
  if (pooled.length < 1 || pooled.length > 3 || Math.min(...pooled) < 1 || rank !== sizes.length) {
    throw invalid(
      `factors is [${sizes.join()}], but the input needs one of at least 1 for each of its axes, ` +
        "of which 1 to 3 neighbours are above 1",
    );
  }
  if (!Number.isInteger(levels) || levels < 1 || levels > MOST_LEVELS) {
    throw invalid(`levels is ${levels}, but must be from 1 to ${MOST_LEVELS}`);
  }
  if (reduction === "avg" && outputDtype === undefined) {
    if (isFile(input)) throw invalid("output_dtype is not set, but a file's own is not known here");
    outputDtype = dtypeOf(input, "input");
  }
  const specs = Array.from({ length: levels }, (_, i) => {
    const kernel = pooled.map((factor) => Math.min(factor ** (i + 1), LONGEST_KERNEL));
    return { reduction, kernel, axis: axes[0] - rank, ceilMode: true, ignore, outputDtype };
  });
  return reduction === "mode" || reduction === "median" ? specs.map(() => [specs[0]]) : [specs];
}
