"""An agent that asks before each command, and only pretends to run it.

    TURNSTILE_TOKEN=... python3 agent.py SESSION COMMAND...

Its token needs only `agent` access. If that has labels, the session gets them.
"""

import os
import sys

from api import Client, Json, Problem


def ask(client: Client, session: str, command: str) -> Json:
    """Raises a request, and returns it once it is settled."""
    # Rules and approvers go by the input. The title is only what a list shows.
    body = {"title": f"Run {command}", "kind": "execute", "input": {"command": command}, "timeout": "10m"}
    request = client.session("POST", session, "/permissions", body, wait="30s")
    # A wait may end first. The request stays open until its timeout, and any instance can serve the next wait.
    while request["outcome"] == "pending":
        request = client.session("GET", session, f"/permissions/{request['id']}", wait="30s")
    return request


def main(session: str, commands: list[str]) -> None:
    client = Client()
    # This creates the session, or reopens it and abandons what an earlier run left pending.
    client.session("POST", session, "/open", {"agent": "python-example", "cwd": os.getcwd()})
    client.session("POST", session, "/turn/start", {})
    for command in commands:
        # Denied, expired, cancelled and abandoned all mean no.
        outcome = ask(client, session, command)["outcome"]
        print(f"{'would run' if outcome == 'allowed' else outcome}: {command}", flush=True)
    client.session("POST", session, "/turn/end", {})


if __name__ == "__main__":
    if len(sys.argv) < 3 or "TURNSTILE_TOKEN" not in os.environ:
        sys.exit(__doc__)
    try:
        main(sys.argv[1], sys.argv[2:])
    except (Problem, ConnectionError) as error:
        sys.exit(f"agent: {error}")
