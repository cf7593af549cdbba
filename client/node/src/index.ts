export { Client } from "./client.js";
export type {
  AdaptiveOptions,
  ClientOptions,
  FixedOptions,
  Image,
  PoolOptions,
  PyramidOptions,
  SegmentOptions,
} from "./client.js";
export { AdaptpoolError } from "./errors.js";
export type { StatusCode } from "./errors.js";
export type { Metadata } from "./metadata.js";
export type { AxisExplanation, ServerInfo } from "./reports.js";
export type { Outcome, Request, Result } from "./request.js";
export type { CallOptions } from "./send.js";
export type { Region, Span, Spec } from "./spec.js";
export type { Dtype, FileInput, Input, Tensor, TensorInput, TypedArray } from "./tensor.js";
export type { TlsFiles } from "./tls.js";
