"""What a host holds: the scheduler, and its inbox, budgets and turns."""
