"""How a run tells its caller what it is doing. This one stays silent."""


class Progress:
    """Called from several threads."""

    def update(self, job: str, done: int, total: int) -> None:
        """`job` is finished when `done` reaches `total`."""

    def say(self, message: str) -> None:
        """Something that the user should know now."""
