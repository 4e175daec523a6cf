"""One worker of a refund agent: an HTTP service around an ADK runner, with the ledger enforcing its approvals.

It is configured as it would be in a container. `start.py` sets these:

    DECISION_LEDGER      the PostgreSQL URL of the record, with the agent's role
    DECISION_LEDGER_KEY  the signing key that all workers share
    SESSIONS             the SQLite file of ADK's sessions, which all workers share
"""

import logging
import os
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Annotated, Any

from agent_decision_ledger import Approver
from agent_decision_ledger.adk import DecisionLedgerPlugin
from fastapi import FastAPI, Header, Response
from fastapi.responses import JSONResponse
from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.errors import StaleSessionError
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import FunctionTool
from google.genai import types

CONFIRMATION = "adk_request_confirmation"

# ADK warns that a scripted model counts no tokens, and logs the stale sessions that are handled below.
logging.getLogger("google_adk").setLevel(logging.CRITICAL)

signed_in_user: ContextVar[str] = ContextVar("signed_in_user")

ledger = DecisionLedgerPlugin(
    approver=lambda invocation: Approver(signed_in_user.get(None), "human"),
    authority={"issue_refund": "agent-auth"},
    enforce_approvals=True,
    approval_ttl=timedelta(days=1),
)


def issue_refund(amount: int) -> dict[str, int]:
    """Refunds an amount to the customer."""
    print(f"The bank pays {amount}.", flush=True)
    return {"refunded": amount}


class ScriptedModel(BaseLlm):
    """It asks for a refund, and then repeats the result. In its place, give the agent a real model's name."""

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse]:
        result = llm_request.contents[-1].parts[-1].function_response
        if result is None:
            call = types.Part.from_function_call(name="issue_refund", args={"amount": 90})
            parts = [types.Part(text="The item arrived broken."), call]
        else:
            parts = [types.Part(text=str(result.response))]
        yield LlmResponse(content=types.Content(role="model", parts=parts))


agent = LlmAgent(
    name="refunds", model=ScriptedModel(model="scripted"), tools=[FunctionTool(issue_refund, require_confirmation=True)]
)
runner = Runner(
    app=App(name="shop", root_agent=agent, plugins=[ledger]),
    session_service=SqliteSessionService(os.environ["SESSIONS"]),
    auto_create_session=True,
)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncGenerator[None]:
    yield
    ledger.ledger.close()


api = FastAPI(lifespan=lifespan)


@api.exception_handler(StaleSessionError)
def session_moved_on(*_: object) -> Response:
    """ADK notices some overlapping runs, but not all of them, and not always before their tools have run."""
    return JSONResponse({"said": "Another worker has changed this session."}, status_code=409)


async def run_agent(customer: str, ticket: str, part: types.Part) -> dict[str, Any]:
    """Returns what the agent last said, and the calls for which it now wants approval."""
    said, requests = None, []
    message = types.Content(role="user", parts=[part])
    async for event in runner.run_async(user_id=customer, session_id=ticket, new_message=message):
        for call in event.get_function_calls():
            if call.name == CONFIRMATION:
                requests.append({"id": call.id, "call": call.args["originalFunctionCall"]})
        if event.content and event.content.parts and event.content.parts[0].text:
            said = event.content.parts[0].text
    return {"said": said, "requests": requests}


@api.post("/customers/{customer}/tickets/{ticket}")
async def open_ticket(customer: str, ticket: str) -> dict[str, Any]:
    return await run_agent(customer, ticket, types.Part(text="My kettle arrived broken."))


@api.post("/customers/{customer}/tickets/{ticket}/requests/{request}")
async def answer_request(
    customer: str, ticket: str, request: str, approve: bool, x_signed_in_user: Annotated[str, Header()]
) -> dict[str, Any]:
    """Only your authenticating proxy may be able to reach the worker, or anybody could set that header."""
    signed_in_user.set(x_signed_in_user)
    answer = types.FunctionResponse(id=request, name=CONFIRMATION, response={"confirmed": approve})
    return await run_agent(customer, ticket, types.Part(function_response=answer))


@api.get("/ready")
def ready(response: Response) -> None:
    """For a readiness probe. It fails until the database has answered."""
    response.status_code = 200 if ledger.health()["ok"] else 503
