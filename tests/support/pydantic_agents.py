"""Real Pydantic AI with a scripted model. Tool bodies write down what they really did."""

import json

import pydantic_ai
from agent_decision_ledger.pydantic_ai import DecisionLedgerCapability
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelResponse, TextPart, Tool, ToolCallPart
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import DeltaToolCall, FunctionModel


def call(name, id=None, **args):
    return ToolCallPart(name, json.dumps(args), id or f"{name}-{next(iter(args.values()), 0)}")


def guard(**hooks):
    """guard(before_tool_execute=lambda ctx, args, **_: args) -> a capability with those hooks."""

    def method(hook):
        async def hooked(self, ctx, **given):
            result = hook(ctx, **given)
            return await result if hasattr(result, "__await__") else result

        return hooked

    return type("Guard", (AbstractCapability,), {name: method(hook) for name, hook in hooks.items()})()


class World:
    """Every run gets a new ledger and a history that has been through JSON, as if it were on another host."""

    def __init__(self, directory, way="run", **options):
        self.directory, self.way, self.options = directory, way, options
        self.ran, self.history, self.replies = [], b"[]", []

    def pay(self, amount: int, note: str = ""):
        """Pay."""
        self.ran.append(("pay", amount))
        return {"paid": amount}

    def agent(self, *replies, gated=False, tools=None, guards=(), **fields):
        self.replies = [reply if isinstance(reply, list) else [reply] for reply in replies]
        self.guards = list(guards)
        self.fields = {"tools": [Tool(self.pay, requires_approval=gated)] if tools is None else tools, **fields}

    def _reply(self, *_):
        return ModelResponse(self.replies.pop(0) if self.replies else [TextPart("done")])

    async def _stream(self, *_):
        for index, part in enumerate(self._reply().parts):
            is_text = isinstance(part, TextPart)
            yield (
                part.content
                if is_text
                else {index: DeltaToolCall(part.tool_name, part.args, tool_call_id=part.tool_call_id)}
            )

    def model(self):
        return FunctionModel(self._reply, stream_function=self._stream)

    async def send(self, prompt="go", history=None, **more):
        capability = DecisionLedgerCapability(self.directory, **self.options)
        agent = Agent(
            self.model(),
            name="support",
            capabilities=[*self.guards[:1], capability, *self.guards[1:]],
            **{"output_type": [str, DeferredToolRequests], **self.fields},
        )
        messages = pydantic_ai.ModelMessagesTypeAdapter.validate_json(history or self.history)
        more = {"message_history": messages, "conversation_id": "s", "user_id": "alice", **more}
        try:
            if self.way == "stream":
                async with agent.run_stream(prompt, **more) as result:
                    self.output = await result.get_output()
            else:
                result = await agent.run(prompt, **more)
                self.output = result.output
        finally:
            capability.ledger.close()
        self.history, self.messages = result.all_messages_json(), result.all_messages()

    async def answer(self, given=True, history=None, id="pay-5", **fields):
        await self.send(None, history, deferred_tool_results=DeferredToolResults(approvals={id: given}, **fields))

    def results(self):
        parts = [part for message in self.messages for part in message.parts]
        return [(part.outcome, part.content) for part in parts if part.part_kind == "tool-return"]
