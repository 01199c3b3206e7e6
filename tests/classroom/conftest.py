import pytest

import boards


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """Shared by a module, so a test finds its own learners by name."""
    root = boards.small_copy(tmp_path_factory.mktemp("instructor") / "course")
    with boards.opened(root, "--port", "0") as board:
        yield board


@pytest.fixture
def instructor(tmp_path):
    return boards.small_copy(tmp_path / "instructor")


@pytest.fixture
def learner(tmp_path):
    with boards.learner_copy(tmp_path / "learner") as root:
        yield root
