"""A stand-in provider: one call, then an answer. It is also the mirror of a recorded host.

The file `plan` lists what becomes of the next requests: `ok`, `overloaded`, or `unanswered`, which makes a file of that name.
The provider creates it once it listens.
"""
import http.server, itertools, json, pathlib, time

numbers = itertools.count(1)
plan = pathlib.Path("plan")


class Handler(http.server.BaseHTTPRequestHandler):
    def reply(self, status: int, body: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self) -> None:
        self.reply(200, "quince")

    def do_POST(self) -> None:
        request, number = self.rfile.read(int(self.headers["Content-Length"])), next(numbers)
        outcome, *rest = plan.read_text().split() or ["ok"]
        plan.write_text(" ".join(rest))
        if outcome == "overloaded":
            return self.reply(529, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
        if outcome == "unanswered":
            pathlib.Path("unanswered").touch()
            time.sleep(600)
        command = "date -u +%FT%TZ" if b"Tell the time" in request else "put"
        block, stop = {"type": "tool_use", "id": f"toolu_{number}", "name": "shell", "input": {"command": command}}, "tool_use"
        if b"tool_result" in request:
            block, stop = {"type": "text", "text": "Saved."}, "end_turn"
        self.reply(200, {
            "id": f"msg_{number}", "type": "message", "role": "assistant", "model": "stand-in",
            "content": [block], "stop_reason": stop, "usage": {"input_tokens": 100, "output_tokens": 20},
        })

    def version_string(self) -> str:
        return "stand-in"

    def log_message(self, *args: object) -> None:
        pass


while True:
    try:
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 29431), Handler)
        break
    except OSError:  # The tests of a stored release use the port too.
        time.sleep(1)
plan.touch()
server.serve_forever()
