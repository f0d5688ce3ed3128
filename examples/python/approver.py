"""An approver that allows the commands it is given, and denies all else.

    TURNSTILE_TOKEN=... python3 approver.py COMMAND...

Its token needs `full` access. If that has labels, it sees only its own team's requests.
"""

import os
import sys

from api import Client, Json, Problem


def answer(client: Client, request: Json, allowed: list[str]) -> None:
    # It compares the whole command. A prefix would also allow "make test; rm -r .".
    command = request.get("command")
    effect, body = ("allow", {}) if command in allowed else ("deny", {"reason": "It is not on the approver's list."})
    try:
        outcome = client.session("POST", request["session"], f"/permissions/{request['id']}/{effect}", body)["outcome"]
    except Problem as problem:
        if problem.status == 401:
            raise
        # Most often "settled": somebody else was first, and that answer stands.
        outcome = problem.code
    # An agent chose these texts, so !a keeps them from driving the terminal.
    print(f"{outcome}: {command!a} in {request['session']!a}", flush=True)


def main(allowed: list[str]) -> None:
    client = Client()
    # It listens first and lists then, so no request can fall between the two.
    for event in client.events():
        if event is None or event["type"] == "permission_requested":
            # The list leaves out what a rule has settled in the same commit.
            for request in client.items("/v1/pending"):
                answer(client, request, allowed)


if __name__ == "__main__":
    if len(sys.argv) < 2 or "TURNSTILE_TOKEN" not in os.environ:
        sys.exit(__doc__)
    try:
        main(sys.argv[1:])
    except (Problem, ConnectionError) as error:
        sys.exit(f"approver: {error}")
    except KeyboardInterrupt:
        pass
