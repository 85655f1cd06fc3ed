"""A rate limit that allows bursts."""


class TokenBucket:
    def __init__(self, per_second: float, burst: int) -> None:
        self._rate = per_second
        self._burst = burst
        self._tokens = float(burst)
        self._counted_at: float | None = None

    def reserve(self, now: float) -> float:
        """Takes a token, on credit if need be, and returns the seconds until it may be used."""
        self._refill(now)
        self._tokens -= 1
        return max(0, -self._tokens / self._rate)

    def try_take(self, now: float) -> bool:
        self._refill(now)
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True

    def _refill(self, now: float) -> None:
        if self._counted_at is not None:
            self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._rate)
        self._counted_at = now
