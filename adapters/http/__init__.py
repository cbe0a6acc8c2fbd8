"""What the HTTP agent and the webhook receiver share."""
