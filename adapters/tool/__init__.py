"""The `schedule` tool, with which a model makes and manages its own schedules.

schema      what the model is told
arguments   what it sent, with filler dropped and slips forgiven
drafting    those arguments as a `Schedule`
limits      what the host allows: the floor, budgets and monitors
replies     what the model reads back
tool        the actions
"""

from .limits import DEFAULT_FLOOR, check_edit, check_floor
from .tool import ScheduleTool, ToolResult

__all__ = ["DEFAULT_FLOOR", "ScheduleTool", "ToolResult", "check_edit", "check_floor"]
