"""The board's web application. The room is used only from the event loop, so it needs no lock."""

import asyncio
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from html import escape
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from labkit._classroom import export, markup, overview, report, slides, tally
from labkit._classroom.addresses import JoinAddress
from labkit._classroom.rates import TokenBucket
from labkit._classroom.room import Room, RoomFullError
from labkit._course import manifest, prompts
from labkit._course.progress import Section
from labkit._errors import LabError

#: Each is a rate for a second, and how many may come at once.
REPORTS_OF_A_LEARNER, JOINS = (5, 20), (2, 150)
_BODY_SECONDS = 10
_PAGES = Path(__file__).parent / "pages"
_KEY = re.compile(r"Bearer ([0-9a-f]{64})")
_HEADERS = {
    report.HEADER: str(report.FORMAT),
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def application(root: Path, room: Room, join: JoinAddress) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.include_router(_for_learners(room, join))
    app.include_router(_for_the_projector(root, room, join))
    app.include_router(_for_the_instructor(root, room, join))
    # These files hold no question, answer or name.
    app.mount("/pages", StaticFiles(directory=_PAGES))

    @app.middleware("http")
    async def add_headers(
        request: Request, respond: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await respond(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> Response:
        return PlainTextResponse(error.detail, error.status_code, error.headers)

    @app.exception_handler(LabError)
    async def explain(_: Request, error: LabError) -> Response:
        return PlainTextResponse(str(error), 409)

    return app


def _for_learners(room: Room, join: JoinAddress) -> APIRouter:
    router, joins = APIRouter(), TokenBucket(*JOINS)
    reports: dict[str, TokenBucket] = defaultdict(lambda: TokenBucket(*REPORTS_OF_A_LEARNER))

    def require_the_code(code: str) -> None:
        if not _same(code, room.settings.code):
            raise HTTPException(403, "That is not the code of this class. Check the address.")

    @router.get("/")
    async def front_page() -> Response:
        return PlainTextResponse(
            "This is a class board of Airflow in Production. "
            "Ask your instructor for the join address."
        )

    @router.get("/join/{code}")
    async def how_to_join(code: str) -> Response:
        require_the_code(code)
        page = (_PAGES / "join.html").read_text("utf-8")
        return HTMLResponse(page.replace("ADDRESS", escape(str(join))))

    @router.put("/join/{code}", status_code=204)
    async def receive(code: str, request: Request) -> None:
        require_the_code(code)
        if not (bearer := _KEY.fullmatch(request.headers.get("Authorization", ""))):
            raise HTTPException(401, "A report needs the learner's key.")
        key = bearer[1]
        # Not by network address: behind a proxy, the whole class has the same one.
        if not (reports[key] if room.knows(key) else joins).allows(time.monotonic()):
            raise HTTPException(429, "Too many requests. Wait a moment.", {"Retry-After": "1"})
        try:
            room.receive(key, report.Report.model_validate_json(await _body(request)), time.time())
        except RoomFullError as error:
            raise HTTPException(409, str(error)) from None
        except (ValidationError, LabError):
            raise HTTPException(422, f"This is not a report of format {report.FORMAT}.") from None
        except OSError as error:
            raise HTTPException(507, f"The report was not saved: {error.strerror}.") from None

    return router


def _for_the_projector(root: Path, room: Room, join: JoinAddress) -> APIRouter:
    router = _protected_page("projector", room.settings.projector_token, room, join)

    @router.get("/projector/course")
    def course() -> dict[str, Any]:
        labs = [
            {
                "number": lab.number,
                "title": lab.title,
                "questions": len(prompts.predictions(lab)) + len(prompts.quiz(lab)),
            }
            for lab in manifest.entries(root)
        ]
        return {"join": str(join), "labs": labs}

    @router.get("/projector/slides/{lab}")
    def deck(lab: str) -> list[slides.Chapter]:
        return slides.chapters(manifest.find(root, lab))

    @router.get("/projector/joined")
    async def joined() -> dict[str, int]:
        return {"joined": len(room.learners)}

    @router.get("/projector/tally/{lab}/{section}/{name}")
    async def count(lab: str, section: Section, name: str, reveal: bool = False) -> dict[str, Any]:
        entry = manifest.find(root, lab)
        known = prompts.quiz(entry) if section == "quizzes" else prompts.predictions(entry)
        if name not in known:
            raise HTTPException(404, "This lab has no such question. Reload the page.")
        prompt, answers = known[name], room.answers(section, f"{entry.name}/{name}")
        result: dict[str, Any] = {"joined": len(room.learners), "answered": len(answers)}
        if reveal:
            outcome = tally.outcome(prompt, answers)
            return result | {
                "right": outcome.right,
                "mistake_html": markup.inline(outcome.common_mistake),
            }
        return result | {"rows": tally.rows(prompt, answers), "has_choices": bool(prompt.choices)}

    return router


def _for_the_instructor(root: Path, room: Room, join: JoinAddress) -> APIRouter:
    router = _protected_page("private", room.settings.private_token, room, join)

    @router.get("/private/learners")
    async def learners() -> dict[str, Any]:
        rows = overview.rows(room.learners, manifest.entries(root), time.time())
        return {"rule": overview.RULE, "learners": [asdict(row) for row in rows]}

    @router.get("/private/results.csv")
    async def results() -> Response:
        content = await asyncio.to_thread(export.results, room.learners, manifest.entries(root))
        saved_as = {"Content-Disposition": 'attachment; filename="class-results.csv"'}
        return Response(content, media_type="text/csv", headers=saved_as)

    return router


def _protected_page(name: str, token: str, room: Room, join: JoinAddress) -> APIRouter:
    """A router with the page `/NAME`. Each of its routes needs the token."""
    # A browser shares a host's cookies among its ports, and so among boards.
    cookie = f"board-{room.settings.port}-{name}"
    # Not from the request: its scheme is http when the proxy is outside the board's container.
    has_tls = join.board.startswith("https:")

    async def require_the_token(request: Request) -> None:
        if not _same(request.query_params.get("token", request.cookies.get(cookie, "")), token):
            raise HTTPException(
                403,
                f"The {name} page is for the instructor. Open the whole address that "
                "`./labctl class open` printed for it, with its token.",
            )

    router = APIRouter(dependencies=[Depends(require_the_token)])

    @router.get(f"/{name}")
    async def page(request: Request) -> Response:
        if "token" not in request.query_params:
            return FileResponse(_PAGES / f"{name}.html")
        # The room can read the address bar, so the token moves to a cookie.
        response = RedirectResponse(name, 303)
        response.set_cookie(cookie, token, httponly=True, secure=has_tls)
        return response

    return router


async def _body(request: Request) -> bytes:
    too_large = HTTPException(413, f"A report may have up to {report.MAX_BYTES:,} bytes.")
    if int(request.headers.get("Content-Length", 0)) > report.MAX_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > report.MAX_BYTES:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The report did not arrive in {_BODY_SECONDS} s.") from None
    return bytes(body)


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
