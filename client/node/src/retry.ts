import { setTimeout as sleep } from "node:timers/promises";

import { AdaptpoolError, hasCode } from "./errors.js";
import type { Replicas } from "./replicas.js";
import type { Rpc } from "./rpc.js";

export interface CallOptions {
  /** Aborting it ends the call, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Replaces the client's timeout. */
  timeoutMs?: number;
}

/** What the RPCs of one method call share. */
export interface CallBounds {
  /** As `Date.now()` counts, or Infinity. */
  deadline: number;
  signal?: AbortSignal;
}

const FIRST_CONTACT_MS = 4000;
const FIRST_BACKOFF_MS = 20;
const LONGEST_BACKOFF_MS = 1000;

/** Tries each replica in turn, with a pause after each round, while all are UNAVAILABLE. */
export async function send<T>(
  rpc: Rpc<T>,
  replicas: Replicas,
  retryForMs: number | "first contact",
  { deadline, signal }: CallBounds,
): Promise<T> {
  const firstContact = retryForMs === "first contact";
  const contactBy = firstContact ? Date.now() + FIRST_CONTACT_MS : Infinity;
  const count = replicas.addresses.length;
  const turn = replicas.nextTurn();
  let giveUp: number | undefined;
  for (let backoff = FIRST_BACKOFF_MS; ; backoff = Math.min(2 * backoff, LONGEST_BACKOFF_MS)) {
    const roundStart = Date.now();
    let cause = "";
    for (let tried = 0; tried < count; tried++) {
      signal?.throwIfAborted();
      const share = Math.max(250, contactBy - Date.now()) / (count - tried);
      const answerBy = Math.min(deadline, Math.ceil(Date.now() + share));
      try {
        return await replicas.attempt(turn + tried, rpc, answerBy, signal);
      } catch (error) {
        if (hasCode(error, "UNAVAILABLE")) cause = error.message;
        else if (answerBy < deadline && hasCode(error, "DEADLINE_EXCEEDED"))
          cause = "it does not answer";
        else throw error;
      }
    }
    const now = Date.now();
    const target = replicas.addresses.join(",");
    // Only the pauses use up retryForMs.
    if (giveUp !== undefined && !firstContact) giveUp += now - roundStart;
    giveUp ??= firstContact ? contactBy : now + retryForMs;
    if (now >= giveUp) {
      throw new AdaptpoolError("UNAVAILABLE", `${target} is unavailable: ${cause}`);
    }
    const pause = Math.min((backoff * (1 + Math.random())) / 2, giveUp - now);
    await sleep(Math.max(0, Math.min(pause, deadline - now)), null, { signal }).catch(() =>
      signal?.throwIfAborted(),
    );
    if (now + pause >= deadline) {
      const message = `the timeout passed while ${target} was unavailable: ${cause}`;
      throw new AdaptpoolError("DEADLINE_EXCEEDED", message);
    }
  }
}
