"""Stands in for your own sign-in. Run this file to open an account and print its token.

An account is an empty file, named after the hash of its token. That name is the user's id.
"""

import hashlib
import secrets
from pathlib import Path
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

FOLDER = Path("data/accounts")


def user_of(token: str) -> str:
    return "user-" + hashlib.sha256(token.encode()).hexdigest()[:32]


def create() -> str:
    token = secrets.token_urlsafe()
    FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
    (FOLDER / user_of(token)).touch()
    return token


def known_user(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    """Also lets in a user whose account is closed, so that a deletion that failed can be asked for again."""
    user = user_of(bearer.credentials)
    if not (FOLDER / user).exists():
        raise HTTPException(401, "No account has this token.", {"WWW-Authenticate": "Bearer"})
    return user


def active_user(user: Annotated[str, Depends(known_user)]) -> str:
    if (FOLDER / f"{user}.closed").exists():
        raise HTTPException(403, "This account is being deleted.")
    return user


def close(user: str) -> None:
    (FOLDER / f"{user}.closed").touch()


def delete(user: str) -> None:
    (FOLDER / user).unlink(missing_ok=True)
    (FOLDER / f"{user}.closed").unlink(missing_ok=True)


if __name__ == "__main__":
    print(create())
