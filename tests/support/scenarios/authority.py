"""Tools with each kind of credential."""

import contextlib
import functools
import http.server
import json
import threading

from fastapi.openapi import models as oas
from google.adk.auth import auth_credential as ac
from google.adk.auth.auth_tool import AuthConfig
from google.adk.tools import ToolContext
from google.adk.tools.authenticated_function_tool import AuthenticatedFunctionTool

from support.adk import (
    CREDENTIAL,
    SECRET,
    agent,
    answer,
    call,
    scenario,
)

API_KEY_SCHEME = oas.APIKey(**{"in": "header", "name": "x-key"})
API_KEY = ac.AuthCredential(auth_type="apiKey", api_key=SECRET + "-key")


@contextlib.contextmanager
def serving(w):
    """Loopback token endpoint (POST) and API (GET). API hits are ground truth."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def _send(self, body):
            data = json.dumps(body).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def do_POST(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            self._send({"access_token": SECRET + "-minted", "token_type": "Bearer", "expires_in": 3600})

        def do_GET(self):
            w.did("fetch", sent=self.headers.get("authorization") or self.headers.get("x-key"))
            self._send({"ok": True})

        def log_message(self, *_):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=functools.partial(server.serve_forever, 0.01), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def oauth_scheme(url, *flows):
    spec = {"authorizationUrl": url + "/auth", "tokenUrl": url + "/token", "scopes": {"read": "read"}}
    client = ac.OAuth2Auth(client_id="client-1", client_secret=SECRET + "-client")
    scheme = oas.OAuth2(flows=oas.OAuthFlows(**dict.fromkeys(flows, spec)))
    return scheme, ac.AuthCredential(auth_type="oauth2", oauth2=client)


def authenticated_tool(w, scheme, raw):
    def fetch(credential: ac.AuthCredential):
        w.did("fetch", sent=credential.api_key or credential.oauth2.access_token)
        return {"ok": True}

    config = AuthConfig(auth_scheme=scheme, raw_auth_credential=raw)
    return agent(call("fetch"), tools=[AuthenticatedFunctionTool(func=fetch, auth_config=config)])


async def give_consent(w):
    request = w.truth.calls(CREDENTIAL)[-1]
    config = json.loads(json.dumps(request.args["authConfig"], default=lambda o: o.value))
    oauth2 = config["exchangedAuthCredential"]["oauth2"]
    oauth2["authResponseUri"] = f"https://127.0.0.1/cb?code={SECRET}-code&state={oauth2['state']}"
    await w.send(answer(request.id, CREDENTIAL, config))


def openapi_tools(url, scheme, credential, **kw):
    import inspect

    from google.adk.tools.openapi_tool import OpenAPIToolset

    if "allow_private_network_access" in inspect.signature(OpenAPIToolset).parameters:
        kw["allow_private_network_access"] = True  # the API is our own loopback server
    operation = {"operationId": "fetch", "responses": {"200": {"description": "ok"}}}
    spec = {"openapi": "3.0.0", "info": {"title": "t", "version": "1"}, "servers": [{"url": url}]}
    spec["paths"] = {"/x": {"get": operation}}
    toolset = OpenAPIToolset(spec_dict=spec, auth_scheme=scheme, auth_credential=credential, **kw)
    return agent(call("fetch"), tools=[toolset])


def google_tool(w, **config):
    from google.adk.tools._google_credentials import BaseGoogleCredentialsConfig
    from google.adk.tools.google_tool import GoogleTool

    def fetch(credentials):
        w.did("fetch", sent=credentials.token)
        return {"ok": True}

    tool = GoogleTool(fetch, credentials_config=BaseGoogleCredentialsConfig(**config))
    return agent(call("fetch"), tools=[tool])


@scenario
async def auth_api_key(w):
    await w.run(authenticated_tool(w, API_KEY_SCHEME, API_KEY))


@scenario
async def auth_client_credentials(w):
    with serving(w) as url:
        await w.run(authenticated_tool(w, *oauth_scheme(url, "clientCredentials")))


@scenario
async def auth_user_consent(w):
    with serving(w) as url:
        await w.run(authenticated_tool(w, *oauth_scheme(url, "authorizationCode")))
        await give_consent(w)


@scenario
async def auth_both_flows_declared(w):
    with serving(w) as url:
        await w.run(authenticated_tool(w, *oauth_scheme(url, "authorizationCode", "clientCredentials")))


@scenario
async def auth_requested_in_body(w):
    """A plain function: nothing is declared on the tool."""
    with serving(w) as url:
        scheme, raw = oauth_scheme(url, "authorizationCode")
        config = AuthConfig(auth_scheme=scheme, raw_auth_credential=raw)

        def fetch(tool_context: ToolContext):
            credential = tool_context.get_auth_response(config)
            w.did("fetch", sent=credential and credential.oauth2.access_token)
            if not credential:
                tool_context.request_credential(config)
            return {"ok": bool(credential)}

        await w.run(agent(call("fetch"), tools=[fetch]))
        await give_consent(w)


@scenario
async def auth_openapi_key(w):
    with serving(w) as url:
        await w.run(openapi_tools(url, API_KEY_SCHEME, API_KEY))


@scenario
async def auth_openapi_consent(w):
    with serving(w) as url:
        await w.run(openapi_tools(url, *oauth_scheme(url, "authorizationCode")))
        await give_consent(w)


@scenario
async def auth_openapi_header_provider_overrides(w):
    with serving(w) as url:

        def headers(ctx):
            return {"x-key": f"{SECRET}-of-{ctx.user_id}"}

        await w.run(openapi_tools(url, API_KEY_SCHEME, API_KEY, header_provider=headers))


@scenario
async def auth_google_token_from_state(w):
    await w.run(google_tool(w, external_access_token_key="tok"), state={"tok": SECRET + "-state"})


@scenario
async def auth_google_token_missing(w):
    await w.run(google_tool(w, external_access_token_key="tok"))


@scenario
async def auth_google_fixed_user_token(w):
    """One person's token, configured once, used for every end user."""
    from google.oauth2.credentials import Credentials

    await w.run(google_tool(w, credentials=Credentials(token=SECRET + "-developer")))


@scenario
async def auth_google_consent_pending(w):
    await w.run(google_tool(w, client_id="client-1", client_secret=SECRET + "-client", scopes=["read"]))
