import * as grpc from "@grpc/grpc-js";

import { invalid } from "./errors.js";

/** Headers, such as `traceparent`. Only a key that ends in `-bin` has a Buffer as its value. */
export type Metadata = Readonly<Record<string, string | Buffer>>;

/** A copy of `base` with these entries set. */
export function mergeMetadata(base: grpc.Metadata, entries: Metadata = {}): grpc.Metadata {
  // A string would be sent letter by letter, and a Map or Headers not at all.
  if (entries === null || Symbol.iterator in Object(entries)) {
    throw invalid("metadata must be a plain object of headers");
  }
  const merged = base.clone();
  for (const [key, value] of Object.entries(entries)) {
    checkHeader(key.toLowerCase(), value);
    merged.set(key, value);
  }
  return merged;
}

/** Shows neither a value nor a malformed key, since either may hold a secret. */
function checkHeader(key: string, value: unknown): void {
  if (!/^[\w.-]+$/.test(key)) {
    throw invalid("a key of metadata may hold only letters, digits and ._-");
  } else if (key.endsWith("-bin")) {
    if (!Buffer.isBuffer(value)) throw invalid(`the metadata ${key} must be a Buffer`);
  } else if (key.startsWith("grpc-")) {
    // gRPC would drop these, or obey them. Its keys for tracing end in -bin.
    throw invalid(`the metadata ${key} is gRPC's own`);
  } else if (typeof value !== "string" || /[^ -~]/.test(value)) {
    throw invalid(`the metadata ${key} must be a string of printable ASCII, with no line break`);
  }
}
