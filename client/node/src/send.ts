import { setTimeout as sleep } from "node:timers/promises";

import type * as grpc from "@grpc/grpc-js";

import { hasCode } from "./errors.js";
import type { Metadata } from "./metadata.js";
import type { Replicas } from "./replicas.js";
import type { Retries } from "./retries.js";
import type { Rpc } from "./rpc.js";

export interface CallOptions {
  /** Aborting it ends the call, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Replaces the client's timeout. */
  timeoutMs?: number;
  /** Headers that add to the client's, or replace those with the same keys. */
  metadata?: Metadata;
}

/** What the RPCs of one method call share. */
export interface CallBounds {
  /** As `Date.now()` counts, or Infinity. */
  deadline: number;
  signal?: AbortSignal;
  metadata: grpc.Metadata;
}

/** Tries each replica in turn, with a pause after each round, while all are UNAVAILABLE. */
export async function send<T>(
  rpc: Rpc<T>,
  replicas: Replicas,
  retries: Retries,
  { deadline, signal, metadata }: CallBounds,
): Promise<T> {
  const count = replicas.addresses.length;
  const turn = replicas.nextTurn();
  for (;;) {
    const start = Date.now();
    let cause = "";
    for (let tried = 0; tried < count; tried++) {
      signal?.throwIfAborted();
      const share = Math.max(250, start + retries.contactLeftMs - Date.now()) / (count - tried);
      const answerBy = Math.min(deadline, Math.ceil(Date.now() + share));
      try {
        return await replicas.attempt(turn + tried, rpc, { deadline: answerBy, signal, metadata });
      } catch (error) {
        if (hasCode(error, "UNAVAILABLE")) cause = error.message;
        else if (answerBy < deadline && hasCode(error, "DEADLINE_EXCEEDED"))
          cause = "it does not answer";
        else throw error;
      }
    }
    const now = Date.now();
    const pause = retries.pause(now - start, Math.random());
    if (pause === undefined) throw retries.error(cause, false);
    await sleep(Math.max(0, Math.min(pause, deadline - now)), null, { signal }).catch(() =>
      signal?.throwIfAborted(),
    );
    if (now + pause >= deadline) throw retries.error(cause, true);
  }
}
