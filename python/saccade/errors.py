"""The one exception that stands for a failure which the user can put right."""


class SaccadeError(Exception):
    """Its message is one sentence that names the cause and the remedy."""


def first_line(error: BaseException) -> str:
    """The gist of another library's error, to quote within a sentence."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if not lines:
        return type(error).__name__
    # TorchScript puts a traceback before the reason.
    line = lines[-1] if "TorchScript interpreter" in lines[0] else lines[0]
    return line.removeprefix("builtins.").removeprefix("RuntimeError: ")[:300].rstrip(".:")
