"""When things happen. Instants and durations are whole microseconds."""
