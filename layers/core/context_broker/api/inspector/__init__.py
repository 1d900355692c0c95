"""Serving the inspector's files. They hold no data, so they need no key."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from fastapi import HTTPException, Request, Response

STATIC = Path(__file__).with_name("static")
# All text, since API Gateway passes nothing else through unchanged.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser itself then refuses to parse any string as HTML.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Revalidated on each load, so that an upgrade never mixes old modules with new.
    "Cache-Control": "no-cache",
}


def serve(request: Request) -> Response:
    """`/` is the page, and a file is `/inspector/NAME` or `/?file=NAME`.

    The page links the second form: it is the only relative URL that keeps a prefix such as
    `/live`, which the app cannot see, when the address has no trailing slash.
    """
    name = request.path_params.get("name") or request.query_params.get("file", "index.html")
    if name not in _files():
        raise HTTPException(404)
    content, tag = _files()[name]
    headers = HEADERS | {"ETag": tag}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=MEDIA_TYPES[Path(name).suffix])


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Each file's content and entity tag. A request can only choose among these."""
    found = {
        path.name: path.read_bytes() for path in STATIC.iterdir() if path.suffix in MEDIA_TYPES
    }
    return {name: (data, f'"{sha256(data).hexdigest()[:16]}"') for name, data in found.items()}
