"""The `schedule` tool, with which a model makes and manages its own schedules.

schema      what the model is told
arguments   what it sent, with filler dropped and slips forgiven
defaults    the options that the host adds
drafting    the arguments as a `Schedule`
limits      the trust rules, as an interface calls them
troubles    which series are failing, or ended badly
replies     what the model reads back
tool        the actions
"""

from ...kernel.rules.floor import DEFAULT_FLOOR, check_floor
from .limits import check_edit
from .tool import ScheduleTool, ToolResult

__all__ = ["DEFAULT_FLOOR", "ScheduleTool", "ToolResult", "check_edit", "check_floor"]
