from ...kernel.model.terms import read_defaults

__all__ = ["read_defaults"]
