import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from voice_eval_pipeline.orchestration.webserver import HOSTS_VARIABLE, guarded


@pytest.fixture
def client(monkeypatch):
    """It calls the app in this process, and opens no socket."""

    async def accept(socket):
        await socket.accept()
        await socket.close()

    monkeypatch.setenv(HOSTS_VARIABLE, "proxy.example, https://Second.example:8443/ui")
    routes = [WebSocketRoute("/graphql", accept), Route("/{path:path}", lambda _: PlainTextResponse("ui"))]
    return TestClient(guarded(Starlette(routes=routes)), "http://127.0.0.1:3000")


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/", {}, 200),
        ("/", {"Host": "proxy.example"}, 200),
        ("/graphql", {"Origin": "https://second.example:8443"}, 200),
        ("/runs", {"Sec-Fetch-Site": "cross-site"}, 200),
        ("/", {"Host": "other.example:3000"}, 400),
        ("/", {"Host": "localhost.other.example"}, 400),
        ("/", {"Host": "["}, 400),
        ("/graphql", {"Origin": "https://other.example"}, 400),
        ("/graphql", {"Origin": "null"}, 400),
        ("/graphql", {"Sec-Fetch-Site": "cross-site"}, 400),
    ],
)
def test_only_this_machine_and_its_proxies_are_answered(client, path, headers, status):
    assert client.get(path, headers=headers).status_code == status


def test_another_sites_page_gets_no_socket(client):
    url = "ws://127.0.0.1:3000/graphql"
    with client.websocket_connect(url, headers={"Origin": "http://127.0.0.1:3000"}):
        pass
    with (
        pytest.raises(WebSocketDisconnect),
        client.websocket_connect(url, headers={"Origin": "http://other.example"}),
    ):
        pass
