import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";

import { credentials, type ChannelCredentials } from "@grpc/grpc-js";

/** Paths of PEM files. They are read again when they change. */
export interface TlsFiles {
  /** The authorities to trust. The default is Node's. */
  ca?: string;
  /** For mutual TLS: both or neither. */
  cert?: string;
  key?: string;
}

/** Follows the files. `current()` gives the same object for as long as they stay the same. */
export class TlsCredentials {
  readonly #paths: (string | undefined)[];
  #pems?: string;
  #credentials!: ChannelCredentials;

  constructor({ ca, key, cert }: TlsFiles) {
    this.#paths = [ca, key, cert].map((path) => (path === undefined ? path : resolve(path)));
    if ((cert === undefined) !== (key === undefined)) {
      throw new TypeError("tls.cert and tls.key must be given together");
    }
    try {
      this.#load();
    } catch (cause) {
      const files = this.#paths.filter(Boolean).join(", ");
      throw new Error(`cannot use the TLS files ${files}: ${String(cause)}`, { cause });
    }
  }

  current(): ChannelCredentials {
    try {
      this.#load();
    } catch {
      // The files are half replaced. The last good ones serve until the rest follows.
    }
    return this.#credentials;
  }

  #load(): void {
    const [ca, key, cert] = this.#paths.map((path) => (path ? readFileSync(path) : null));
    const pems = [ca, key, cert].join("\0");
    if (pems === this.#pems) return;
    // Node takes a file with no certificate for an empty list of authorities.
    if (ca) new X509Certificate(ca);
    this.#credentials = credentials.createSsl(ca, key, cert);
    this.#pems = pems;
  }
}
