"""What a framework's agent remembers of a session, and how much of it the model is given."""
