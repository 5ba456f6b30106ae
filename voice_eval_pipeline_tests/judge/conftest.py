"""A judge, Google's sign-in and Google Sheets on loopback, and the command that talks to them."""

import csv
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
import typer
from typer.testing import CliRunner

from voice_eval_pipeline import faults
from voice_eval_pipeline.cli.tables import judge as judge_command


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def question(self):
        return json.loads(self.json["messages"][-1]["content"])


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, unquote(url.path), parse_qs(url.query), headers, body)
        self.server.requests.append(request)
        status, reply, *more = self.server.respond(request)
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(more[0] if more else {})}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in [json.dumps(reply).encode()] if isinstance(reply, dict) else reply:
            self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`respond` maps a request to a status, a JSON object or chunks of bytes, and perhaps headers."""

    request_queue_size = 64

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond, self.requests = respond, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""

    @staticmethod
    def says(content, finish_reason="stop", **extra):
        text = content if content is None or isinstance(content, str) else json.dumps(content)
        choice = {"finish_reason": finish_reason, "message": {"role": "assistant", "content": text}}
        return 200, {"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}} | extra

    @classmethod
    def scores(cls, intent=1, entity=1.0, **extra):
        texts = ["intent_explanation", "entity_explanation"]
        texts += [f"{kind}_entities" for kind in ("ground_truth", "preserved", "missing")]
        verdict = dict.fromkeys(texts, "because") | {"intent_score": intent, "entity_score": entity}
        return cls.says(verdict, **extra)

    @classmethod
    def by_marker(cls, request):
        """The hypothesis's first word chooses the verdict."""
        marker = request.question["asr_output"].partition(" ")[0]
        if marker == "garbled":
            return cls.says('{"intent_score":')
        return cls.scores(*{"half": (1, 0.5), "lost": (0, 0.0)}.get(marker, (1, 1.0)))


@pytest.fixture
def serve():
    servers = []

    def start(respond):
        servers.append(Server(respond))
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(serve):
    return serve(Server.by_marker)


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("VOICE_EVAL_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("JUDGE_API_KEY", "key-for-tests-only")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("VOICE_EVAL_DAILY_CAP_INR", "VOICE_EVAL_LEDGER_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(faults, "FIRST_BACKOFF_SECONDS", 0.005)


class Command:
    """`voice-eval judge`, in this process. A refusal is raised."""

    def __init__(self, folder, server):
        self.table, self.out, self.server = folder / "calls.csv", folder / "out", server

    def write(self, rows, header=("ground_truth", "asr_output", "language", "context")):
        with self.table.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        return self.table

    def arguments(self, *options):
        endpoint = ["--base-url", f"{self.server.url}/v1", "--model", "first"]
        return [str(argument) for argument in (self.table, "--out", self.out, *endpoint, *options)]

    def __call__(self, rows, *options):
        if rows is not None:
            self.write(rows)
        self.server.requests.clear()
        app = typer.Typer()
        app.command()(judge_command)
        done = CliRunner().invoke(app, self.arguments(*options), catch_exceptions=False)
        self.stderr, self.printed = done.stderr, json.loads(done.stdout)
        return done.exit_code

    def rows(self, name="llm_intent_entity.csv"):
        with (self.out / name).open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    @property
    def scores(self):
        return [(int(row["intent_score"]), float(row["entity_score"])) for row in self.rows()]

    @property
    def summary(self):
        return json.loads((self.out / "summary.json").read_bytes())


@pytest.fixture
def judge(tmp_path, server):
    return Command(tmp_path, server)


@pytest.fixture(scope="session")
def private_key():
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*pem).decode()


@pytest.fixture
def sign_in(serve, tmp_path, private_key):
    """Google's token server, with the `key_file` that points to it."""
    tokens = serve(
        lambda _: (
            200,
            {"access_token": f"access-token-{len(tokens.requests)}", "expires_in": tokens.lifetime},
        )
    )
    tokens.lifetime, tokens.key_file = 3600, tmp_path / "account.json"
    account = {
        "type": "service_account",
        "project_id": "helpline",
        "client_email": "judge@helpline.example",
        "private_key": private_key,
        "token_uri": f"{tokens.url}/token",
    }
    tokens.key_file.write_text(json.dumps(account))
    return tokens


class Spreadsheet:
    """One spreadsheet, titled Scores, that answers the calls that gspread makes."""

    KEY = "k" * 44

    def __init__(self):
        self.sheets = {"Sheet1": {"rowCount": 1000, "columnCount": 26}}
        self.values = {}

    def properties(self, title):
        index = list(self.sheets).index(title)
        return {
            "properties": {
                "sheetId": index,
                "index": index,
                "title": title,
                "gridProperties": self.sheets[title],
            }
        }

    def __call__(self, request):
        if request.path == "/drive/v3/files":
            return 200, {"files": [{"id": self.KEY, "name": "Scores"}]}
        if self.KEY not in request.path:
            return 404, {"error": {"code": 404, "message": "Not found", "status": "NOT_FOUND"}}
        if request.method == "GET":
            return 200, {"properties": {"title": "Scores"}, "sheets": list(map(self.properties, self.sheets))}
        if request.method == "POST":
            added = request.json["requests"][0]["addSheet"]["properties"]
            self.sheets[added["title"]] = added["gridProperties"]
            return 200, {"replies": [{"addSheet": self.properties(added["title"])}]}
        title, _, first_row = request.path.partition("/values/")[2].rpartition("!A")
        self.values.setdefault(title.strip("'"), [])[int(first_row) - 1 :] = request.json["values"]
        return 200, {}


@pytest.fixture
def sheets(serve, monkeypatch):
    import gspread

    from voice_eval_pipeline.judge import sheets as upload

    spreadsheet = Spreadsheet()
    google = serve(spreadsheet)
    google.spreadsheet = spreadsheet

    class LoopbackClient(gspread.HTTPClient):
        def request(self, method, endpoint, *args, **options):
            return super().request(method, google.url + urlsplit(endpoint).path, *args, **options)

    monkeypatch.setattr(gspread, "HTTPClient", LoopbackClient)
    monkeypatch.setattr(upload, "PAUSES_SECONDS", (0, 0))
    return google
