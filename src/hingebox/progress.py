"""How long jobs tell their caller what they are doing."""

import logging


class Progress:
    """Sends notes to the ``hingebox`` logger and ignores the rest; subclass it to show them."""

    def expect(self, steps: float) -> None:
        """About this many more steps lie ahead than were announced so far."""

    def advance(self, activity: str, steps: float = 1) -> None:
        """Some steps of ``activity`` are done."""

    def note(self, message: str) -> None:
        """A choice or finding that the user should read."""
        logging.getLogger("hingebox").info(message)
