"""What a user does in Dagster's UI, through the requests that the UI sends."""

import httpx

LOCATION = {"repositoryLocationName": "voice_eval", "repositoryName": "__repository__"}


class Ui:
    def __init__(self, url):
        self.url = url

    def ask(self, query, **variables):
        request = {"query": query, "variables": variables}
        answer = httpx.post(f"{self.url}/graphql", json=request, timeout=300, trust_env=False).json()
        assert "errors" not in answer, answer
        (result,) = answer["data"].values()
        return result

    def assets(self):
        return {"/".join(node["assetKey"]["path"]) for node in self.ask("{assetNodes {assetKey {path}}}")}

    def backfill(self, suite, languages):
        """`Materialize all` on the suite's job page."""
        selector = {"partitionSetName": f"{suite}_job_partition_set", "repositorySelector": LOCATION}
        launched = self.ask(
            """mutation($p: LaunchBackfillParams!) {launchPartitionBackfill(backfillParams: $p) {
                ... on LaunchBackfillSuccess {backfillId} ... on Error {message}}}""",
            p={"selector": selector, "partitionNames": languages, "forceSynchronousSubmission": False},
        )
        assert "backfillId" in launched, launched

    def reexecute(self, run_id):
        launched = self.ask(
            """mutation($p: ReexecutionParams!) {launchRunReexecution(reexecutionParams: $p) {
                ... on LaunchRunSuccess {run {id}} ... on Error {message}}}""",
            p={"parentRunId": run_id, "strategy": "FROM_FAILURE"},
        )
        assert "run" in launched, launched

    def runs(self, suite):
        """Oldest first, each with its id, status and tags."""
        found = self.ask(
            """query($job: String!) {runsOrError(filter: {pipelineName: $job}) {
                ... on Runs {results {id status tags {key value}}}}}""",
            job=f"{suite}_job",
        )
        return [
            run | {"tags": {tag["key"]: tag["value"] for tag in run["tags"]}}
            for run in found["results"][::-1]
        ]

    def times_materialized(self, suite, asset):
        found = self.ask(
            "query($key: AssetKeyInput!) {assetNodes(assetKeys: [$key]) {assetMaterializations {runId}}}",
            key={"path": [suite, asset]},
        )
        return len(found[0]["assetMaterializations"])
