import pytest
import torch


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def pytest_terminal_summary(terminalreporter):
    """Prints what the tests measured."""
    for report in terminalreporter.getreports("passed"):
        if report.user_properties:
            figures = ", ".join(f"{name} {value:.2g}" for name, value in report.user_properties)
            terminalreporter.write_line(f"{report.head_line}: {figures}")
