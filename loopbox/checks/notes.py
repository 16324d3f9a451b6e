"""What a review of a patch yields."""

from pydantic import BaseModel, ConfigDict


class Review(BaseModel):
    """A change that a person should look at."""

    model_config = ConfigDict(frozen=True)

    path: str
    why: str


HOLDS_SECRET = Review(path="patch.diff", why="holds the value of a --secret")
