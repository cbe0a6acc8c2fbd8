"""Ways for reports and alerts to reach someone. Pass them as `open_scheduler(notify=...)` or `board=`.

apprise      chat, e-mail, push and the desktop. `messages` splits the text, `escaping` keeps it text,
             and `apprise_log` finds why a send failed
command      a program
webhook      a signed POST. `refusals` reads its status
together     several under one name
"""

from .apprise import Apprise
from .command import CommandReceiver
from .webhook import Webhook

__all__ = ["Apprise", "CommandReceiver", "Webhook"]
