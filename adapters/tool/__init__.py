"""The `schedule` tool, with which a model makes and manages its own schedules. It acts through an owner's handle.

schema      what the model is told
arguments   what it sent, with filler dropped and slips forgiven
timing      the arguments that say when, as a trigger
drafting    the arguments as a `Schedule`
backfilling a plan for past runs, and then its start
troubles    which series are failing, or ended badly
replies     what the model reads back
tool        the actions
limits      two of the handle's rules, for a host that stores an agent's schedules itself
"""

from ...kernel.rules.floor import DEFAULT_FLOOR, check_floor
from .limits import check_edit
from .tool import ScheduleTool, ToolResult

__all__ = ["DEFAULT_FLOOR", "ScheduleTool", "ToolResult", "check_edit", "check_floor"]
