import { status } from "@grpc/grpc-js";

/** The name of a gRPC status, such as "INVALID_ARGUMENT". */
export type StatusCode = keyof typeof status;

/** A call failed. The message is the server's. */
export class AdaptpoolError extends Error {
  override readonly name = "AdaptpoolError";

  /**
   * @param code INVALID_ARGUMENT for a wrong request, RESOURCE_EXHAUSTED for a job above a limit,
   *   NOT_FOUND for a file that is not there, UNAVAILABLE if the retries ran out, and
   *   DEADLINE_EXCEEDED if the timeout passed.
   */
  constructor(
    readonly code: StatusCode,
    message: string,
  ) {
    super(message);
  }
}

export function fromStatus(code: number, message: string): AdaptpoolError {
  return new AdaptpoolError((status[code] ?? "UNKNOWN") as StatusCode, message);
}

export function invalid(message: string): AdaptpoolError {
  return new AdaptpoolError("INVALID_ARGUMENT", message);
}

/** What `name` stands for. */
export function choose<T>(choices: Record<string, T>, name: string, field: string): T {
  if (Object.hasOwn(choices, name)) return choices[name];
  const advice = name === "mean" && "avg" in choices ? '; for a mean, write "avg"' : "";
  const names = Object.keys(choices).join(", ");
  throw invalid(`${field} is ${name}, but must be one of ${names}${advice}`);
}

/** JavaScript callers have no compiler to check this for them. */
export function checkArray(value: unknown, field: string): void {
  if (!Array.isArray(value)) throw invalid(`${field} must be an array`);
}

export function hasCode(error: unknown, ...codes: StatusCode[]): error is AdaptpoolError {
  return error instanceof AdaptpoolError && codes.includes(error.code);
}
