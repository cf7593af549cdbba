"""When a failed RPC is sent again. tests/conformance/retries.json holds all clients to this."""

import re

from adaptpool import _errors

_FIRST_CONTACT_SECONDS = 4.0
_FIRST_BACKOFF_SECONDS = 0.02
_LONGEST_BACKOFF_SECONDS = 1.0


def is_transient(code: str, message: str) -> bool:
    """gRPC has other codes for calls that a server drops as it stops or runs short of memory."""
    return (
        code in ("UNAVAILABLE", "CANCELLED")
        or (code == "UNKNOWN" and "Stream removed" in message)
        or (code == "RESOURCE_EXHAUSTED" and "RST_STREAM" in message)
    )


class Retries:
    """The pauses of one RPC, between the rounds in which every replica has failed."""

    def __init__(self, target: str, retry_for: float, connected: bool) -> None:
        self._target, self._left, self._connected = target, retry_for, connected
        self._backoff = _FIRST_BACKOFF_SECONDS
        self.contact_left = float("inf") if connected else _FIRST_CONTACT_SECONDS

    def pause(self, round_seconds: float, jitter: float) -> float | None:
        """None is to give up. `jitter`, from 0 to 1, keeps clients from returning together."""
        self.contact_left -= round_seconds
        pause = min(self._backoff * (1 + jitter) / 2, self._left, self.contact_left)
        self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF_SECONDS)
        self._left -= pause
        self.contact_left -= pause
        return pause if pause > 0 else None

    def error(self, cause: str, deadline_passed: bool) -> _errors.Error:
        """`cause` is the last failure's message, which loses its load balancer's preamble."""
        state = "the server at {} is unavailable" if self._connected else "cannot connect to {}"
        cause = re.sub(".*?[Ll]ast error: (UNKNOWN: |UNAVAILABLE: )?", "", cause, count=1)
        message = f"{state.format(self._target)}: {cause}".replace("\n", " ")
        if deadline_passed:
            return _errors.DeadlineExceededError(f"the deadline passed; {message}")
        return _errors.UnavailableError(message)
