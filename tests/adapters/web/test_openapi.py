import subprocess
import sys

from tests.adapters.web.hosting import BEARER, in_thread
from wakeful import Every, Schedule
from wakeful.kernel.fields import FIELDS


async def test_the_document_and_the_form_have_every_field_of_a_schedule(api):
    document, form = (await api.get("/api/openapi.json")).json(), (await api.get("/api/form")).json()
    choices = {field["name"]: field["choices"] for field in form["fields"]}
    assert (
        list(document["components"]["schemas"]["ScheduleFields"]["properties"])
        == list(choices)
        == list(FIELDS)
    )
    assert all(choices[name] for name, field in FIELDS.items() if field.kind == "choice")
    assert choices["monitor"] == ["disk"]


def test_schemathesis_finds_no_server_error_and_no_answer_that_differs_from_the_document(tmp_path):
    with in_thread(":memory:") as site:
        site.call(site.scheduler.add, Schedule(Every("1h"), "x", name="nightly", mission="launch"))
        site.advance("3h")
        checks = (
            "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        )
        command = [
            *(
                sys.executable,
                "-m",
                "schemathesis.cli",
                "run",
                f"{site.url}api/openapi.json",
                "--url",
                site.url,
            ),
            *("--header", f"Authorization: {BEARER['authorization']}", "--checks", checks),
            *("--seed", "1", "--max-examples", "8", "--phases", "examples,fuzzing", "--no-shrink"),
            *(
                "--exclude-path",
                "/api/events",
                "--exclude-method",
                "DELETE",
                "--suppress-health-check",
                "all",
            ),
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " passed" in result.stdout
