"""Language models. The names here are what a model of your own needs; see docs/models.md."""

from roundtable.models.protocol import (
    Message,
    Model,
    ModelError,
    ModelRequest,
    Reply,
    ToolCall,
    ToolSpec,
)

__all__ = ["Message", "Model", "ModelError", "ModelRequest", "Reply", "ToolCall", "ToolSpec"]
