import * as grpc from "@grpc/grpc-js";

import { AdaptpoolError } from "./errors.js";
import { TlsCredentials, type TlsFiles } from "./tls.js";

const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
  "grpc.service_config_disable_resolution": 1,
  "grpc.max_receive_message_length": -1,
  // Node ends a connection whose queued bytes pass this many MB.
  "grpc-node.max_session_memory": Number.MAX_SAFE_INTEGER,
  // Retries are ours, so gRPC need not keep what it has sent.
  "grpc.enable_retries": 0,
  // A restarted or added server gets calls within seconds.
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  "grpc.dns_min_time_between_resolutions_ms": 1000,
  // A call with no deadline must not wait for ever on a server whose machine is gone.
  "grpc.keepalive_time_ms": 30_000,
  "grpc.keepalive_timeout_ms": 20_000,
  // Otherwise a new client inherits the backoff of any other with the same target.
  "grpc.use_local_subchannel_pool": 1,
};

/** One channel for each part of the target `A,B`, opened on first use. */
export class Replicas {
  readonly addresses: string[];
  readonly #tls?: TlsCredentials;
  #credentials = grpc.credentials.createInsecure();
  #channels: grpc.Client[] = [];
  #closed = false;
  // Processes that make one call each must not all pick the first replica.
  #turn = Math.floor(Math.random() * 2 ** 16);

  constructor(target: string, tls?: TlsFiles) {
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

  channel(turn: number): grpc.Client {
    if (this.#closed) throw new AdaptpoolError("CANCELLED", "the client is closed");
    const credentials = this.#tls?.current() ?? this.#credentials;
    if (credentials !== this.#credentials || this.#channels.length === 0) {
      this.#closeChannels();
      this.#credentials = credentials;
      this.#channels = this.addresses.map(
        (address) => new grpc.Client(address, credentials, CHANNEL_OPTIONS),
      );
    }
    return this.#channels[turn % this.#channels.length];
  }

  close(): void {
    this.#closed = true;
    this.#closeChannels();
  }

  /** RPCs that have started run to their end. */
  #closeChannels(): void {
    for (const channel of this.#channels.splice(0)) channel.close();
  }
}
