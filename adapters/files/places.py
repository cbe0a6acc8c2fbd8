"""Where wakeful keeps things when no path is given."""

from pathlib import Path


def data_folder() -> Path:
    from platformdirs import user_data_path

    return user_data_path("wakeful", appauthor=False)
