"""Durable files, for the stores and the session stores."""
