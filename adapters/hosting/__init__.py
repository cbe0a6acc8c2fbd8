"""Fitting wakeful into its host: `open_scheduler`, tracing and optional dependencies."""
