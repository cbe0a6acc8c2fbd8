"""Transcripts in the store itself."""


class StoredTranscripts:
    pass
