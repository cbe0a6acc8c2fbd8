"""What the HTTP agent, the webhook receiver and inbound webhooks share."""
