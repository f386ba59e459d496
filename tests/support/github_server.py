"""A stand-in on loopback for the parts of GitHub's REST API that `mine` reads, with its paging and rate limits."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "stand-in-token-for-tests"
SPENT = (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "0"}, {"message": "API rate limit exceeded"})
SLOW_DOWN = (429, {"Retry-After": "0"}, {"message": "You have exceeded a secondary rate limit"})


class GitHubServer(ThreadingHTTPServer):
    """Serves `acme/calc`, whose old name was `acme/old`. Each answer in `interruptions` is given first, once."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pulls, self.issues, self.interruptions, self.requests = {}, {}, [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, address, authorization):
        path, query = urlsplit(address).path, parse_qs(urlsplit(address).query)
        self.requests.append((address, time.monotonic()))
        if authorization != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        if self.interruptions:
            return self.interruptions.pop(0)
        if path.startswith("/repos/acme/old"):
            return 301, {"Location": self.url + address.replace("/repos/acme/old", "/repositories/1")}, {}
        rest = re.sub("^/(repos/acme/calc|repositories/1)", "", path)
        if found := re.fullmatch(r"/commits/(\w+)/pulls", rest):
            pulls, page = self.pulls.get(found[1], []), int(query.get("page", [1])[0])
            size = min(int(query.get("per_page", [30])[0]), 100)
            link = f'<{self.url}/repositories/1{rest}?per_page={size}&page={page + 1}>; rel="next"'
            return 200, {"Link": link} if page * size < len(pulls) else {}, pulls[(page - 1) * size : page * size]
        if (found := re.fullmatch(r"/issues/(\d+)", rest)) and int(found[1]) in self.issues:
            return 200, {}, self.issues[int(found[1])]
        return (404, {}, {"message": "Not Found"}) if rest else (200, {}, {"full_name": "acme/calc"})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.answer(self.path, self.headers["Authorization"])
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def pull(title, body, merge_commit=None):
    merged_at = "2025-01-02T03:04:05Z" if merge_commit else None
    return {"title": title, "body": body, "merged_at": merged_at, "merge_commit_sha": merge_commit or "f" * 40}
