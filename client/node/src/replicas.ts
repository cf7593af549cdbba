import * as grpc from "@grpc/grpc-js";

import { AdaptpoolError } from "./errors.js";
import { Replica } from "./replica.js";
import type { Attempt, Rpc } from "./rpc.js";
import { TlsCredentials, type TlsFiles } from "./tls.js";

/** One channel for each part of the target `A,B`, opened on first use. */
export class Replicas {
  readonly addresses: string[];
  readonly #tls?: TlsCredentials;
  #credentials = grpc.credentials.createInsecure();
  #channels: Replica[] = [];
  #closed = false;
  // Processes that make one call each must not all pick the first replica.
  #turn = Math.floor(Math.random() * 2 ** 16);

  constructor(
    readonly target: string,
    tls?: TlsFiles,
  ) {
    // gRPC's own address lists hold commas too.
    const parts = /^ipv[46]:/.test(target) ? [target] : target.split(",");
    this.addresses = parts.map((part) => part.trim());
    if (this.addresses.includes("")) {
      throw new TypeError(`target is "${target}", but must be an address or a list such as A,B`);
    }
    this.#tls = tls && new TlsCredentials(tls);
  }

  nextTurn(): number {
    return this.#turn++;
  }

  /** Makes one attempt on the replica whose turn it is. */
  async attempt<T>(turn: number, rpc: Rpc<T>, attempt: Omit<Attempt, "channel">): Promise<T> {
    const { deadline, signal } = attempt;
    for (;;) {
      const replica = this.#replica(turn);
      await replica.settle(deadline, signal);
      signal?.throwIfAborted();
      if (!replica.closed) return rpc({ ...attempt, channel: replica.client });
    }
  }

  #replica(turn: number): Replica {
    if (this.#closed) throw new AdaptpoolError("CANCELLED", "the client is closed");
    const credentials = this.#tls?.current() ?? this.#credentials;
    if (credentials !== this.#credentials || this.#channels.length === 0) {
      this.#closeChannels();
      this.#credentials = credentials;
      this.#channels = this.addresses.map((address) => new Replica(address, credentials));
    }
    return this.#channels[turn % this.#channels.length];
  }

  close(): void {
    this.#closed = true;
    this.#closeChannels();
  }

  #closeChannels(): void {
    for (const channel of this.#channels.splice(0)) channel.close();
  }
}
