"""The `schedule` tool, with which a model makes and manages its own schedules.

schema      what the model is told
arguments   what it sent, with filler dropped and slips forgiven
drafting    those arguments as a `Schedule`
limits      the trust rules, as an interface calls them
replies     what the model reads back
tool        the actions
"""

from ...kernel.rules.trust import DEFAULT_FLOOR, check_floor
from .limits import check_edit
from .tool import ScheduleTool, ToolResult

__all__ = ["DEFAULT_FLOOR", "ScheduleTool", "ToolResult", "check_edit", "check_floor"]
