"""A Roundtable that is a server elsewhere. docs/client.md says how it differs from one at hand."""

from roundtable.client.remote import RemoteRoundtable
from roundtable.client.subscription import Subscription

__all__ = ["RemoteRoundtable", "Subscription"]
