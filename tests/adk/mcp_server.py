"""An MCP server for the tests: on standard input, or on the loopback port that is its argument."""

import sys

try:
    from mcp.server.mcpserver import Context, MCPServer
except ImportError:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("test")


@server.tool()
def fetch(page: int, context: Context) -> str:
    """Says which credential arrived."""
    request = context.request_context.request
    return f"page {page} for {request.headers.get('authorization') if request else 'stdio'}"


if len(sys.argv) > 1:
    import uvicorn

    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="critical")
else:
    server.run()
