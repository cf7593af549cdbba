// The answers of `explain` and `getInfo`. The .proto describes each field.

import type * as pb from "./gen/adaptpool/v1/pooling_pb.js";

export interface AxisExplanation {
  inputSize: number;
  outputSize: number;
  /** The first windows. `truncated` says that there are more. */
  windows: [start: number, end: number][];
  truncated: boolean;
  /** The fixed pool with the very same windows, if there is one. */
  fixed: { kernel: number; stride: number; padding: number } | null;
  /** The fixed pool often given as the equal of an adaptive one, and where it first is not. */
  recipe: { kernel: number; stride: number; exact: boolean; firstWrong: number | null } | null;
}

export interface ServerInfo {
  version: string;
  simdTarget: string;
  /** Each limit has the name of the server's flag that sets it. */
  limits: {
    threads: number;
    memoryBudget: number;
    maxMessageSize: number;
    maxCalls: number;
    maxWork: number;
  };
  /** The names of the folders in which a `FileInput` may lie. */
  sources: string[];
}

export function decodeAxis({ fixed, recipe, ...axis }: pb.AxisExplanation): AxisExplanation {
  return {
    inputSize: Number(axis.inputSize),
    outputSize: Number(axis.outputSize),
    windows: axis.windows.map(({ start, end }) => [Number(start), Number(end)]),
    truncated: axis.truncated,
    fixed: fixed
      ? {
          kernel: Number(fixed.kernel),
          stride: Number(fixed.stride),
          padding: Number(fixed.padding),
        }
      : null,
    recipe: recipe
      ? {
          kernel: Number(recipe.kernel),
          stride: Number(recipe.stride),
          exact: recipe.exact,
          firstWrong: recipe.firstWrong === undefined ? null : Number(recipe.firstWrong),
        }
      : null,
  };
}

export function decodeInfo({
  version,
  simdTarget,
  limits,
  sources,
}: pb.GetInfoResponse): ServerInfo {
  return {
    version,
    simdTarget,
    limits: {
      threads: Number(limits?.threads),
      memoryBudget: Number(limits?.memoryBudget),
      maxMessageSize: Number(limits?.maxMessageSize),
      maxCalls: Number(limits?.maxCalls),
      maxWork: Number(limits?.maxWork),
    },
    sources,
  };
}
