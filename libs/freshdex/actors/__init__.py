"""Named, supervised tasks and the mailboxes that feed them."""

from freshdex.actors.pool import Pool
from freshdex.actors.supervisor import Supervisor, heartbeat, log_failure, nap

__all__ = ["Pool", "Supervisor", "heartbeat", "log_failure", "nap"]
