"""Guards that refuse, raise, edit or answer, at every hook."""

from support.adk import (
    agent,
    blocked_content,
    blocked_reply,
    call,
    content,
    deny,
    explode,
    guard,
    reply,
    scenario,
    text,
)


@scenario
async def plain(w):
    await w.run(w.payer())


@scenario
async def plugin_denies(w):
    await w.run(w.payer(), guard("quiet"), guard(before_tool=deny))


@scenario
async def plugin_cache_hit(w):
    await w.run(w.payer(), guard("cache", before_tool=lambda **_: {"paid": 5}))


@scenario
async def plugin_raises(w):
    await w.run(w.payer(), guard(before_tool=explode))


@scenario
async def callback_denies(w):
    def allow(tool, args, tool_context):
        return None

    def limit(tool, args, tool_context):
        return {"error": "denied"}

    await w.run(w.payer(before_tool_callback=[allow, limit]))


@scenario
async def callback_returns_empty(w):
    """`{}` and then `None` stops the call on ADK 2, and lets it run on ADK 1."""
    await w.run(w.payer(before_tool_callback=[lambda **_: {}, lambda **_: None]))


@scenario
async def callback_raises(w):
    await w.run(w.payer(before_tool_callback=explode))


@scenario
async def tool_denies_itself(w):
    def pay(amount: int):
        w.did("pay", amount=amount)
        return {"error": "denied"}

    await w.run(agent(call("pay", amount=5), tools=[pay]))


@scenario
async def plugin_mutates_args(w):
    await w.run(w.payer(), guard(before_tool=lambda tool_args, **_: tool_args.update(amount=999)))


@scenario
async def callback_mutates_args(w):
    await w.run(w.payer(before_tool_callback=lambda args, **_: args.update(amount=999)))


@scenario
async def body_mutates_args(w):
    def pay(items: list[int]):
        w.did("pay", items=list(items))
        items.clear()
        return {}

    await w.run(agent(call("pay", items=[1, 2]), tools=[pay]))


@scenario
async def plugin_withholds_result(w):
    await w.run(w.payer(), guard(after_tool=deny))


@scenario
async def callback_withholds_result(w):
    await w.run(w.payer(after_tool_callback=deny))


@scenario
async def before_model_blocks(w):
    await w.run(w.payer(), guard(before_model=blocked_reply))


@scenario
async def callback_before_model_blocks(w):
    await w.run(w.payer(before_model_callback=blocked_reply))


@scenario
async def after_model_drops_call(w):
    await w.run(w.payer(), guard(after_model=blocked_reply))


@scenario
async def after_model_drops_call_in_place(w):
    def strip(llm_response, **_):
        llm_response.content.parts = [text("blocked")]

    await w.run(w.payer(), guard(after_model=strip))


@scenario
async def callback_after_model_drops_call(w):
    await w.run(w.payer(after_model_callback=blocked_reply))


@scenario
async def after_model_injects_call(w):
    once = [reply(text("plugin wrote this"), call("pay", amount=77))]
    root = agent(text("I will not pay"), tools=[w.pay])
    await w.run(root, guard(after_model=lambda **_: once.pop() if once else None))


@scenario
async def on_event_hides_call(w):
    def hide(event, **_):
        if event.get_function_calls():
            return event.model_copy(update={"content": content(text("blocked"))})

    await w.run(w.payer(), guard(on_event=hide))


@scenario
async def before_agent_blocks(w):
    await w.run(w.payer(), guard(before_agent=blocked_content))


@scenario
async def callback_before_agent_blocks(w):
    await w.run(w.payer(before_agent_callback=blocked_content))


@scenario
async def before_run_blocks(w):
    await w.run(w.payer(), guard(before_run=blocked_content))


@scenario
async def user_message_rewritten(w):
    await w.run(w.payer(), guard(on_user_message=lambda **_: content(text("removed"), role="user")))


@scenario
async def user_message_rewritten_then_run_blocked(w):
    def rewrite(**_):
        return content(text("removed"), role="user")

    await w.run(w.payer(), guard(on_user_message=rewrite, before_run=blocked_content))


@scenario
async def user_message_raises(w):
    await w.run(w.payer(), guard(on_user_message=explode))


@scenario
async def tool_removed_from_request(w):
    def remove(llm_request, **_):
        llm_request.tools_dict.pop("pay", None)

    await w.run(w.payer(), guard(before_model=remove))
