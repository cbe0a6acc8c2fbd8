"""How values are shown, the same way in every interface."""
