"""Lasting ways in which the real services might differ from the stand-in, for trying a client either way."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from idtrail.sandbox.wire import Reply, Request, json_reply

type Answer = Callable[[Request], Reply]


class Deviations:
    """Each applies to the requests whose path contains `path`."""

    def __init__(self) -> None:
        self._rules: list[tuple[str, Callable[[Request, Answer], Reply]]] = []

    def ignore(self, path: str, *parameters: str) -> None:
        def rule(request: Request, answer: Answer) -> Reply:
            return answer(replace(request, params={k: v for k, v in request.params.items() if k not in parameters}))

        self._rules.append((path, rule))

    def override(self, path: str, **values: str) -> None:
        """Act as if these values had been given."""
        params = {name: [value] for name, value in values.items()}
        self._rules.append((path, lambda request, answer: answer(replace(request, params=request.params | params))))

    def refuse(self, path: str, parameter: str, status: int = 422) -> None:
        refusal = {"error": f"{parameter} is not allowed", "status": status}
        self._rules.append(
            (
                path,
                lambda request, answer: json_reply(refusal, status) if parameter in request.params else answer(request),
            )
        )

    def edit(self, path: str, change: Callable[[Any], object]) -> None:
        """Have a function change each of a reply's `results` in place, or the whole reply if it has none."""

        def rule(request: Request, answer: Answer) -> Reply:
            reply = answer(request)
            if reply.status != 200:
                return reply
            content = msgspec.json.decode(reply.body)
            for each in content.get("results", [content]):
                change(each)
            return replace(reply, body=msgspec.json.encode(content))

        self._rules.append((path, rule))

    def clear(self) -> None:
        self._rules = []

    def answer(self, request: Request, usual: Answer, start: int = 0) -> Reply:
        for number, (path, rule) in enumerate(self._rules[start:], start + 1):
            if path in request.path:
                return rule(request, partial(self.answer, usual=usual, start=number))
        return usual(request)
