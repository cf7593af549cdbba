// When a failed RPC is sent again. tests/conformance/retries.json holds all clients to this.

import { AdaptpoolError } from "./errors.js";

/** How long a client that has never reached a server waits for one. */
export const FIRST_CONTACT_MS = 4000;
const FIRST_BACKOFF_MS = 20;
const LONGEST_BACKOFF_MS = 1000;

/** gRPC has other codes for calls that a server drops as it stops or runs short of memory. */
export function isTransient({ code, message }: AdaptpoolError): boolean {
  return (
    code === "UNAVAILABLE" ||
    code === "CANCELLED" ||
    (code === "UNKNOWN" && message.includes("Stream removed")) ||
    (code === "RESOURCE_EXHAUSTED" && /RST_STREAM|Bandwidth exhausted/.test(message))
  );
}

/** The pauses of one RPC, between the rounds in which every replica has failed. */
export class Retries {
  contactLeftMs: number;
  #backoffMs = FIRST_BACKOFF_MS;

  constructor(
    private readonly target: string,
    private leftMs: number,
    private readonly connected: boolean,
  ) {
    this.contactLeftMs = connected ? Infinity : FIRST_CONTACT_MS;
  }

  /** Undefined is to give up. `jitter`, from 0 to 1, keeps clients from returning together. */
  pause(roundMs: number, jitter: number): number | undefined {
    this.contactLeftMs -= roundMs;
    const pause = Math.min((this.#backoffMs * (1 + jitter)) / 2, this.leftMs, this.contactLeftMs);
    this.#backoffMs = Math.min(2 * this.#backoffMs, LONGEST_BACKOFF_MS);
    this.leftMs -= pause;
    this.contactLeftMs -= pause;
    return pause > 0 ? pause : undefined;
  }

  /** `cause` is the last failure's message, which loses its load balancer's preamble. */
  error(cause: string, deadlinePassed: boolean): AdaptpoolError {
    const state = this.connected
      ? `the server at ${this.target} is unavailable`
      : `cannot connect to ${this.target}`;
    const last = cause.replace(/^.*?[Ll]ast error: (UNKNOWN: |UNAVAILABLE: )?/, "");
    const message = `${state}: ${last.replaceAll("\n", " ")}`;
    return deadlinePassed
      ? new AdaptpoolError("DEADLINE_EXCEEDED", `the deadline passed; ${message}`)
      : new AdaptpoolError("UNAVAILABLE", message);
  }
}
