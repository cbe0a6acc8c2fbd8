"""The schedule's fields as parameters, for the form and the OpenAPI document alike."""

from attrs import fields_dict, frozen

from ...kernel.model.options import OPTIONS, TRIGGERS
from ...kernel.model.schedule import Schedule
from .routing import Call, Param


def _choices(name: str) -> list[str]:
    option = fields_dict(Schedule).get(name)
    return [str(member) for member in getattr(option and option.type, "__members__", {}).values()]


SCHEDULE_FIELDS = [
    Param(name, field.kind, field.help, choices=_choices(name), most=10**9) for name, field in OPTIONS.items()
]


@frozen
class FormField:
    name: str
    kind: str
    help: str
    choices: list[str]


@frozen
class Form:
    fields: list[FormField]
    triggers: list[str]
    tz: str


async def get_form(call: Call) -> Form:
    """The fields of a schedule, with the monitors that the host registered as one field's choices."""
    monitors = call.scheduler.monitors
    fields = [
        FormField(
            field.name, field.kind, field.help, list(monitors if field.kind == "monitor" else field.choices)
        )
        for field in SCHEDULE_FIELDS
    ]
    return Form(fields, list(TRIGGERS), call.site.tz)
