"""Failures that the stand-in puts in the way of a client."""

import random
import re
import time
from collections import Counter, deque
from dataclasses import dataclass
from datetime import date
from typing import Literal, get_args

from idtrail.errors import InputError
from idtrail.sandbox.wire import Reply, Request, Service, json_reply

Kind = Literal["429", "500", "502", "503", "504", "hang", "cut", "empty", "shrunk"]

_SEARCHES = re.compile(r"/v[12]/(observations|identifications|occurrence/(search|download/request))/?")


@dataclass
class _Rule:
    kinds: tuple[Kind, ...]
    service: Service | None
    path: str
    times: float
    after: int
    rate: float
    rng: random.Random

    def strike(self, request: Request) -> Kind | None:
        is_search = _SEARCHES.fullmatch(request.path)
        kinds = [kind for kind in self.kinds if is_search or kind not in ("empty", "shrunk")]
        if not kinds or self.service not in (None, request.service) or self.path not in request.path:
            return None
        self.after -= 1
        if self.after >= 0 or self.times <= 0 or self.rng.random() >= self.rate:
            return None
        self.times -= 1
        return self.rng.choice(kinds)


class Faults:
    def __init__(self) -> None:
        self.hang_seconds = 5.0
        self.retry_after: int | None = 3  # GBIF's header on a 429; iNaturalist sends none
        self._rules: list[_Rule] = []
        self._limits: tuple[int, int, float] | None = None
        self._recent: deque[float] = deque()
        self._daily: Counter[date] = Counter()

    def inject(
        self,
        kind: Kind,
        *,
        times: int | None = 1,
        after: int = 0,
        service: Service | None = None,
        path: str = "",
    ) -> None:
        """Of the requests whose path contains `path`, spare `after`, then fail `times` (None: all)."""
        left = float("inf") if times is None else times
        self._add(_Rule((kind,), service, path, left, after, 1.0, random.Random(0)))

    def at_random(
        self,
        rate: float,
        kinds: tuple[Kind, ...] = ("429", "500", "503", "cut"),
        *,
        seed: int = 0,
        service: Service | None = None,
        path: str = "",
    ) -> None:
        """Fail this share of requests, each in one of the ways named."""
        self._add(_Rule(kinds, service, path, float("inf"), 0, rate, random.Random(seed)))

    def limit_rate(self, per_minute: int = 100, per_day: int = 10_000, *, minute_seconds: float = 60) -> None:
        """Enforce iNaturalist's limits. The minute is real time, and the day is the world's UTC date."""
        self._limits = (per_minute, per_day, minute_seconds)

    def clear(self) -> None:
        self._rules, self._limits = [], None

    def strike(self, request: Request, today: date) -> Kind | None:
        """The fault that this request meets. A rule does not count requests that an earlier one fails."""
        if request.service == "inaturalist" and self._is_over_limit(today):
            return "429"
        return next(filter(None, (rule.strike(request) for rule in self._rules)), None)

    def refusal(self, request: Request) -> Reply | None:
        """The reply to a request whose fault is an error status."""
        if not request.fault or not request.fault.isdigit():
            return None
        if (request.fault, request.service) != ("429", "gbif"):
            # These come from the proxies in front of both services.
            reason = "normal_throttling" if request.fault == "429" else "Simulated failure"
            return Reply(int(request.fault), f"<html><h1>{request.fault} {reason}</h1></html>".encode(), "text/html")
        reply = json_reply(["Too many requests (simulated).", "For bulk data, request a download."], 429)
        reply.headers = {} if self.retry_after is None else {"Retry-After": str(self.retry_after)}
        return reply

    def _add(self, rule: _Rule) -> None:
        if unknown := set(rule.kinds) - set(get_args(Kind)):
            raise InputError(f"There is no fault {unknown}; choose among {get_args(Kind)}.")
        self._rules.append(rule)

    def _is_over_limit(self, today: date) -> bool:
        if self._limits is None:
            return False
        per_minute, per_day, minute_seconds = self._limits
        moment = time.monotonic()
        while self._recent and self._recent[0] <= moment - minute_seconds:
            self._recent.popleft()
        if len(self._recent) >= per_minute or self._daily[today] >= per_day:
            return True
        self._recent.append(moment)
        self._daily[today] += 1
        return False
