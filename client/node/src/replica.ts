import { BlockList, isIPv6 } from "node:net";

import * as grpc from "@grpc/grpc-js";

import { AdaptpoolError } from "./errors.js";
import { FIRST_CONTACT_MS } from "./retries.js";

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

// grpc-js puts no limit on connecting, so a host that never answers would hold calls for ever.
const CONNECT_MS = FIRST_CONTACT_MS;
const REDIAL_MS = 20_000;

const LOCAL_ADDRESSES = new BlockList();
LOCAL_ADDRESSES.addSubnet("127.0.0.0", 8);
LOCAL_ADDRESSES.addAddress("0.0.0.0");
LOCAL_ADDRESSES.addRange("::", "::1", "ipv6");

/** Whether a gRPC target names this machine, which to a proxy would mean the proxy's own. */
function isLocal(target: string): boolean {
  const [address] = target.replace(/^(dns|ipv4|ipv6):(\/\/[^/]*)?\/?/, "").split(",");
  const host = address.replace(/^\[|[\].]?(:\d+)?$/g, "");
  return (
    /(^|\.)localhost$/i.test(host) || LOCAL_ADDRESSES.check(host, isIPv6(host) ? "ipv6" : "ipv4")
  );
}

function isSettled(state: grpc.connectivityState): boolean {
  return state !== grpc.connectivityState.IDLE && state !== grpc.connectivityState.CONNECTING;
}

/** The channel to one part of a target. */
export class Replica {
  #client: grpc.Client;
  #closed = false;
  /** Set from when a call first had to wait, until the channel has connected or failed to. */
  #overdueAt?: number;
  readonly #waiters = new Set<() => void>();

  constructor(
    private readonly address: string,
    private readonly credentials: grpc.ChannelCredentials,
  ) {
    this.#client = this.#open();
  }

  get client(): grpc.Client {
    return this.#client;
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Waits until the channel has connected, failed to or been closed, or the signal aborts. */
  async settle(deadline: number, signal?: AbortSignal): Promise<void> {
    while (!this.#closed && !signal?.aborted) {
      if (isSettled(this.#client.getChannel().getConnectivityState(true))) return;
      const now = Date.now();
      this.#overdueAt ??= now + CONNECT_MS;
      if (now >= this.#overdueAt) {
        if (now >= this.#overdueAt + REDIAL_MS) this.#redial();
        throw new AdaptpoolError("UNAVAILABLE", "it does not answer");
      }
      if (now >= deadline) {
        const message = `the deadline passed; cannot connect to ${this.address}: it does not answer`;
        throw new AdaptpoolError("DEADLINE_EXCEEDED", message);
      }
      await this.#change(Math.min(this.#overdueAt, deadline) - now, signal);
    }
  }

  /** RPCs that have started run to their end. */
  close(): void {
    this.#closed = true;
    this.#client.close();
  }

  #open(): grpc.Client {
    const client = new grpc.Client(this.address, this.credentials, {
      ...CHANNEL_OPTIONS,
      "grpc.enable_http_proxy": isLocal(this.address) ? 0 : 1,
    });
    const watch = () => {
      const state = client.getChannel().getConnectivityState(false);
      const closed = state === grpc.connectivityState.SHUTDOWN;
      if (isSettled(state) && !closed) this.#overdueAt = undefined;
      for (const wake of this.#waiters) wake();
      if (!closed) client.getChannel().watchConnectivityState(state, Infinity, watch);
    };
    watch();
    return client;
  }

  /** Waits for a change of state, for `ms` at most. */
  #change(ms: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", wake);
        this.#waiters.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, ms);
      signal?.addEventListener("abort", wake);
      this.#waiters.add(wake);
    });
  }

  #redial(): void {
    this.#client.close();
    this.#client = this.#open();
    this.#client.getChannel().getConnectivityState(true);
    this.#overdueAt = Date.now();
  }
}
