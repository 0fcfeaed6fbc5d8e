"""The HTTP API."""

from http import HTTPStatus
from itertools import islice
from typing import Annotated, Any, Final

from fastapi import APIRouter, FastAPI, Path, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from neartime import __version__
from neartime.model.limits import MAX_JOBS_LISTED
from neartime.service import explaining, output, views
from neartime.service.dashboard import pages
from neartime.service.errors import Refusal
from neartime.service.failures import first_failures
from neartime.service.guard import HEALTH, Guard
from neartime.service.intake import JobSubmission
from neartime.service.replies import add_error_replies, reply
from neartime.service.service import Service
from neartime.store.jobs import LAST_ID
from neartime.store.tokens import Tokens, User

_LONGEST_WAIT_SECONDS: Final = 60
_Id = Annotated[int, Path(ge=1, le=LAST_ID)]
_WAIT: Final[dict[str, Any]] = {"ge": 0, "le": _LONGEST_WAIT_SECONDS}

router = APIRouter()


def make_app(service: Service, tokens: Tokens, on_loopback: bool) -> Guard:
    # The interactive pages are off, because they load their scripts from the internet.
    app = FastAPI(title="Neartime", version=__version__, docs_url=None, redoc_url=None)
    app.state.service = service
    app.include_router(router)
    add_error_replies(app)
    describe = app.openapi

    def with_security() -> dict[str, Any]:
        description = describe()
        description["components"]["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer"}
        }
        return description | {"security": [{"token": []}]}

    app.openapi = with_security  # type: ignore[method-assign]
    return Guard(app, tokens, on_loopback)


@router.post("/jobs", response_model=views.Submitted, status_code=HTTPStatus.CREATED)
async def submit(request: Request, submission: JobSubmission) -> Response:
    """Answers once the jobs are on the disk. A repeated key gets 200 and the earlier jobs."""
    submitted = await _service(request).submit(submission, request.user)
    return reply(submitted, HTTPStatus.OK if submitted.repeated else HTTPStatus.CREATED)


@router.get("/jobs", response_model=views.JobPage)
async def list_jobs(
    request: Request,
    before: Annotated[int, Query(ge=1, le=LAST_ID)] = LAST_ID,
    limit: Annotated[int, Query(ge=1, le=MAX_JOBS_LISTED)] = 100,
    unfinished: bool = False,
) -> Response:
    service = _service(request)
    if unfinished:
        ids = sorted(service.active, reverse=True)
        rows = list(islice((service.active[id].row for id in ids if id < before), limit + 1))
    else:
        rows = service.jobs.latest(limit + 1, before)
    jobs = [service.status(row) for row in rows[:limit]]
    return reply(views.JobPage(jobs, rows[limit - 1].id if len(rows) > limit else None))


@router.get("/jobs/{id}", response_model=views.Job)
async def get_job(
    request: Request, id: _Id, wait: Annotated[float, Query(**_WAIT)] = 0
) -> Response:
    """With `wait`, answers when the job has ended or so many seconds have passed."""
    return reply(await _service(request).wait(id, wait))


@router.post("/jobs/{id}/cancel", response_model=views.Job)
async def cancel(request: Request, id: _Id) -> Response:
    """Answers once the wish is on the disk. The job ends when its processes are gone."""
    service = _service(request)
    _check_is_theirs(request, id)
    await service.cancel(id, request.user)
    return reply(service.status(service.find(id)))


@router.get("/jobs/{id}/logs", response_model=views.OutputPage)
async def logs(
    request: Request,
    id: _Id,
    cursor: Annotated[str, Query(pattern=output.CURSOR)] = str(output.Cursor()),
    wait: Annotated[float | None, Query(**_WAIT)] = None,
) -> Response:
    """What the tasks have printed so far. With `wait`, the pages go on until the job has ended."""
    _check_is_theirs(request, id)
    return reply(await output.output_page(_service(request), id, cursor, wait))


@router.get("/jobs/{id}/failures", response_model=list[views.Failure])
async def failures(request: Request, id: _Id) -> Response:
    """The first few tasks that failed, each with the end of its standard error."""
    service = _service(request)
    _check_is_theirs(request, id)
    return reply(await service.in_thread(first_failures, service.tasks, id))


@router.get("/jobs/{id}/explanation", response_model=dict[str, Any])
async def explain(request: Request, id: _Id, task: str | None = None) -> Response:
    """The recorded reasons of all the job's tasks, or of one such as `main/3`."""
    return reply(await explaining.explain(_service(request), id, task))


@router.get("/nodes", response_model=list[views.NodeLoad])
async def nodes(request: Request) -> Response:
    return reply(await _service(request).nodes())


@router.post("/nodes/{name:path}/drain", response_model=views.NodeLoad)
async def drain(request: Request, name: str, undo: bool = False) -> Response:
    """The node finishes what it has and takes nothing more, even after a restart."""
    if request.user.role != "owner":
        raise Refusal(HTTPStatus.FORBIDDEN, "only the service's owner may drain a node")
    service = _service(request)
    await service.drain(name, not undo)
    for node in await service.nodes():
        if node.name == name:
            return reply(node)
    raise Refusal(HTTPStatus.NOT_FOUND, f"{name} has left the cluster")


@router.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    """For Prometheus."""
    service = _service(request)
    service.history.collect()
    text = service.metrics.exposition(len(service.active), await service.nodes())
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get(HEALTH, openapi_extra={"security": []})
async def health() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/", include_in_schema=False)
async def dashboard() -> Response:
    return pages.shell_page(HTTPStatus.OK)


@router.get("/dashboard", include_in_schema=False)
async def dashboard_overview(request: Request) -> Response:
    return reply(await pages.overview(_service(request)))


@router.get("/dashboard/jobs/{id}", include_in_schema=False)
async def dashboard_job(request: Request, id: _Id) -> Response:
    service = _service(request)
    return reply(await pages.job_panel(service, id, _may_see(request.user, service.find(id).owner)))


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _may_see(user: User, owner: str) -> bool:
    return user.role != "colleague" or user.name == owner


def _check_is_theirs(request: Request, id: int) -> None:
    owner = _service(request).find(id).owner
    if not _may_see(request.user, owner):
        problem = f"job {id} is {owner}'s, and your token is {request.user.name}'s"
        raise Refusal(HTTPStatus.FORBIDDEN, problem)
