"""The one exception that stands for a failure which the user can put right."""


class SaccadeError(Exception):
    """Its message is one sentence that names the cause and the remedy."""
