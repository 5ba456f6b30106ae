import socket
from http.client import HTTPConnection

import pytest

from voice_eval_pipeline.reports.server import serve_reports
from voice_eval_pipeline_tests.vendor import turn


@pytest.fixture
def status(project):
    listener = socket.create_server(("127.0.0.1", 0))
    server = serve_reports(project.data, listener)

    def of(path, **headers):
        connection = HTTPConnection(*listener.getsockname(), timeout=30)
        connection.request("GET", f"/{path}", headers=headers)
        with connection.getresponse() as response:
            return response.status

    yield of
    server.should_exit = True


def test_artifacts_and_trends_are_served_and_nothing_else_is(project, status):
    run = project.run(project.mock_suite([{}], [turn()]))[1]["provenance"]["batch"]
    artifacts = f"support/batches/{run}/artifacts"
    assert [status(f"{artifacts}/report.json"), status("support/trends/mock/en-IN.html")] == [200, 200]
    assert status("") == 200 and status("", Host="another.example") == 400
    (spoken,) = project.data.rglob("spoken.json")
    (project.data / artifacts / "linked.json").symlink_to(spoken)
    (project.data / "private/latest").mkdir()
    (project.data / "private/latest/words.json").write_text("{}")
    private = spoken.relative_to(project.data)
    others = [
        private,
        f"support/trends/../../{private}",
        f"{artifacts}/linked.json",
        "private/latest/words.json",
    ]
    assert {status(path) for path in (*others, f"support/batches/{run}/batch.json", artifacts)} == {404}
    assert status(f"{artifacts}/report.json", Host="another.example") == 400
