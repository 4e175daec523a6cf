"""What each of ADK's hooks means for the ledger."""

from .. import _internals as adk
from .base import Hook
from .event import OnEvent
from .model import AfterModel, BeforeModel, ModelError
from .run import AfterAgent, BeforeAgent, BeforeRun, RunEnded, UserMessage
from .tool import AfterTool, BeforeTool, ToolError

__all__ = ["HOOKS", "BeforeTool", "Hook"]

HOOKS: dict[str, type[Hook]] = {
    "on_user_message_callback": UserMessage,
    "before_run_callback": BeforeRun,
    "before_agent_callback": BeforeAgent,
    "after_agent_callback": AfterAgent,
    "before_model_callback": BeforeModel,
    "after_model_callback": AfterModel,
    "on_model_error_callback": ModelError,
    "on_event_callback": OnEvent,
    "before_tool_callback": BeforeTool,
    "after_tool_callback": AfterTool,
    "on_tool_error_callback": ToolError,
    "after_run_callback": RunEnded,
    **({} if adk.IS_ADK_1 else {"on_run_error_callback": RunEnded}),
}
