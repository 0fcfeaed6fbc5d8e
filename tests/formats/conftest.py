import pytest


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a file, byte for byte, and returns its path."""

    def save(content, name="input"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
