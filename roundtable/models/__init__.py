"""Language models. The names here are what a model of your own needs; see docs/models.md."""

from roundtable.models.protocol import (
    Attachment,
    Message,
    Model,
    ModelError,
    ModelRequest,
    Reply,
    ToolCall,
    ToolSpec,
)

__all__ = ["Attachment", "Message", "Model", "ModelError", "ModelRequest", "Reply", "ToolCall", "ToolSpec"]
