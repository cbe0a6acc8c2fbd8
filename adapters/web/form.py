"""The schedule's fields as parameters, for the form and the OpenAPI document alike."""

from attrs import fields_dict, frozen

from ...actors.host import BOARD
from ...kernel.model.options import OPTIONS, TRIGGERS
from ...kernel.model.schedule import Schedule
from .routing import Call, Param


def _choices(name: str) -> list[str]:
    field = fields_dict(Schedule).get(name)
    kind = field.type if field else type(OPTIONS[name].default)
    return [str(member) for member in getattr(kind, "__members__", {}).values()]


SCHEDULE_FIELDS = [
    Param(name, field.kind, field.help, choices=_choices(name), least=0, most=10**9)
    for name, field in OPTIONS.items()
]


@frozen
class FormField:
    name: str
    kind: str
    help: str
    choices: list[str]
    host_only: bool  # it is shown, and never accepted
    triggers: list[str]  # those that it goes with, unless it goes with all


@frozen
class Form:
    fields: list[FormField]
    triggers: list[str]
    tz: str  # of schedules that name none
    tz_given: bool  # by the host. If not, a new schedule starts from the browser's zone.


async def get_form(call: Call) -> Form:
    """The fields of a schedule, with the monitors, agents and receivers that the host offers as their choices."""
    receivers = [each.name for each in (await call.scheduler.status()).receivers if each.name != BOARD]
    offered = {"monitor": call.scheduler.monitors, "agent": call.site.agents, "report": ["false", *receivers]}
    fields = [
        FormField(
            field.name,
            "choice" if field.name == "agent" else field.kind,
            field.help,
            list(offered.get(field.name, field.choices)),
            OPTIONS[field.name].host_only,
            list(OPTIONS[field.name].triggers),
        )
        for field in SCHEDULE_FIELDS
    ]
    return Form(fields, list(TRIGGERS), call.site.tz, call.site.tz_given)
