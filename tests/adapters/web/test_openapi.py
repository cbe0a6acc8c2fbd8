import subprocess
import sys

from tests.adapters.web.hosting import BEARER, in_thread
from wakeful import Every, Schedule
from wakeful.kernel.model.options import HOST_ONLY, OPTIONS


async def test_the_document_and_the_form_have_every_field_of_a_schedule(api):
    document, form = (await api.get("/api/openapi.json")).json(), (await api.get("/api/form")).json()
    choices = {field["name"]: field["choices"] for field in form["fields"]}
    schemas = document["components"]["schemas"]
    assert list(schemas["Schedule"]["properties"]) == list(choices) == list(OPTIONS)
    assert list(schemas["ScheduleFields"]["properties"]) == [
        name for name in OPTIONS if name not in HOST_ONLY
    ]
    assert all(choices[name] for name, field in OPTIONS.items() if field.kind == "choice")
    assert choices["monitor"] == ["disk"]


CONFIG = """
seed = 1
suppress-health-check = ["all"]
generation = {{ max-examples = 8, no-shrink = true }}
phases.stateful.enabled = false
parameters = {{ "path.series" = "{kept}" }}

[[operations]]
include-operation-id = ["cancel_schedule", "destroy_schedule"]
parameters = {{ "path.series" = "{doomed}" }}

[[operations]]
include-path = "/api/events"  # it does not end
enabled = false
"""
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_server_error_and_no_answer_that_differs_from_the_document(tmp_path):
    with in_thread(":memory:") as site:
        kept, doomed = site.call(site.scheduler.add_many, [Schedule(Every("1h"), "x")] * 2)
        site.advance("3h")
        (tmp_path / "schemathesis.toml").write_text(CONFIG.format(kept=kept.id, doomed=doomed.id))
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{site.url}api/openapi.json"),
            *("--header", f"Authorization: {BEARER['authorization']}", "--checks", CHECKS),
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        left = {series.id: series for series in site.call(site.scheduler.list)}
    assert doomed.id not in left and left[kept.id].schedule != kept.schedule, "it never reached the series"
