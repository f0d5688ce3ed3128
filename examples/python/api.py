"""The little that an agent and an approver need of Turnstile's HTTP API."""

import json
import os
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from http.client import HTTPException, HTTPResponse
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

# An idle stream gets a comment every 15 s, and a wait is asked to end within 30 s.
SILENCE_SECONDS = 45
TRIES = 30


class Problem(Exception):
    """A refusal. `code` is for programs, and the message for people."""

    def __init__(self, problem: Json) -> None:
        super().__init__(problem["detail"])
        self.status: int = problem["status"]
        self.code: str = problem["code"]


class Client:
    """Calls the server in TURNSTILE_URL with the token in TURNSTILE_TOKEN."""

    def __init__(self) -> None:
        self.url = os.environ.get("TURNSTILE_URL", "http://127.0.0.1:7420").rstrip("/")
        self.token = os.environ["TURNSTILE_TOKEN"]

    def call(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        """Sends a request. With a body it is safe to repeat, since every try has one key."""
        headers = {} if body is None else {"Idempotency-Key": str(uuid.uuid4())}
        return self._send(method, path, query, body, headers, _read_json)

    def session(self, method: str, session: str, route: str, body: Json | None = None, **query: str) -> Json:
        """Calls a session's route. Any id survives in the query, where a path would lose "/" or ".."."""
        return self.call(method, "/v1/sessions/-" + route, body, id=session, **query)

    def items(self, path: str) -> Iterator[Json]:
        """Yields a whole list. Only an empty `next` marks its last page."""
        after = ""
        while True:
            page = self.call("GET", path, after=after)
            yield from page["items"]
            after = page["next"]
            if not after:
                return

    def events(self) -> Iterator[Json | None]:
        """Yields None once it is listening, and then each later event, across reconnections."""
        last_id = "now"
        while True:
            try:
                with self._send("GET", "/v1/events", {"after": last_id}, None, {}, lambda opened: opened) as response:
                    for frame in _frames(response):
                        if frame.get("event") == "problem":
                            problem = Problem(json.loads(frame["data"]))
                            if problem.status == 500:
                                raise problem  # Such as damage to the log, which each new stream would meet.
                            break  # Connecting again either works, or is refused with the reason.
                        if "data" in frame:
                            yield json.loads(frame["data"])
                        elif "id" in frame and last_id == "now":
                            yield None
                        last_id = frame.get("id", last_id)
            except (OSError, HTTPException):
                pass
            time.sleep(1)

    def _send(
        self, method: str, path: str, query: dict[str, str], body: Json | None, headers: dict[str, str], take: Callable[[HTTPResponse], T]
    ) -> T:
        """Returns what `take` makes of the response. It rides out a restart, an outage (503) or a limit (429)."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}{path}?{urllib.parse.urlencode(query)}", data, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        for _ in range(TRIES):
            try:
                return take(urllib.request.urlopen(request, timeout=SILENCE_SECONDS))
            except urllib.error.HTTPError as error:
                if error.code not in (429, 502, 503, 504):
                    raise _problem_of(error) from None
                cause: Exception = error
                after = error.headers.get("Retry-After", "")
                pause = int(after) if after.isdecimal() else 1
            except (OSError, HTTPException) as error:
                cause, pause = error, 1
            time.sleep(pause)
        raise ConnectionError(f"{self.url} is out of reach: {cause}")


def _read_json(response: HTTPResponse) -> Json:
    with response:
        reply: Json = json.load(response)
    return reply


def _problem_of(error: urllib.error.HTTPError) -> Problem:
    """A proxy in front of the server refuses in its own format."""
    if error.headers.get_content_type() == "application/problem+json":
        return Problem(json.load(error))
    return Problem({"status": error.code, "code": "unknown", "detail": str(error)})


def _frames(response: HTTPResponse) -> Iterator[dict[str, str]]:
    """Yields the fields of each server-sent event. One that is cut short is dropped."""
    frame: dict[str, str] = {}
    for line in response:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if name:
            frame[name] = value
        elif line == b"\n":
            yield frame
            frame = {}
