"""The OpenAPI document against the daemon that serves it."""

import json
import re
import subprocess
import sys
from pathlib import Path

from geventpush.web import openapi, service
from tests.support.api import KEY
from tests.support.audiences import devices

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
CHECKS += ",response_headers_conformance,response_schema_conformance,ignored_auth"


def test_schemathesis_finds_no_500_and_no_answer_outside_the_document(site):
    api = site.serve(key=KEY)
    rows = [*devices(20), {"id": "x", "token": "dead", "platform": "ios"}]
    site.send(rows, id="ended")
    site.finish("ended")
    site.send(devices(500), rate="1/s")
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{api.url}/v1/openapi.json"]
    command += ["--header", f"Authorization: Bearer {KEY}", "--checks", CHECKS]
    command += ["--seed", "1", "--max-examples", "5", "--suppress-health-check", "all"]
    command += ["--phases", "examples,fuzzing", "--generation-database", "none"]
    ended = subprocess.run(
        command, cwd=site.folder, capture_output=True, text=True, timeout=300, check=False
    )
    assert ended.returncode == 0, ended.stdout[-8000:] + ended.stderr
    assert site.status()["state"] == "cancelled"  # so it did get in

    audience = api.get("/v1/openapi.json")["components"]["schemas"]["Audience"]
    assert set(audience["properties"]) == {
        "channel",
        "segment",
        "params",
        "devices",
        "platform",
        "recheck_after",
    }


def test_every_reference_of_the_document_resolves():
    document = openapi.document(service.ROUTES)
    references = re.findall(r'"#/components/(\w+)/([^"]+)"', json.dumps(document))
    assert references
    assert not [name for part, name in references if name not in document["components"][part]]
