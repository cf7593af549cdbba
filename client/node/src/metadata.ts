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
    try {
      merged.set(key, value);
    } catch {
      // gRPC's own message shows the value, which may be a secret.
      throw invalid(`metadata has a wrong key or value at ${key}; a value is printable ASCII`);
    }
  }
  return merged;
}
