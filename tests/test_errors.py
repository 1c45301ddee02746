import pytest

from hingebox.errors import HingeboxError, needing


def test_a_missing_extra_is_named_with_its_install_command():
    expected = r'^reading video .*no_such_library.*pip install "hingebox\[video\]"$'
    with pytest.raises(HingeboxError, match=expected), needing("video", "reading video"):
        import no_such_library  # noqa: F401
