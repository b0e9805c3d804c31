"""A `cached_property` that takes no lock, as in Python 3.12 and later.

Python 3.11's holds one lock for all instances of a class while it computes. That makes fits wait
for each other, and a child that is forked meanwhile inherits the lock and waits for ever.
"""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Threads that ask at once may each compute the value. All get the one stored first."""

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
