"""Convert exceptions to JSON responses of the form `{"detail": cause}`."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from ciod.errors import DatasetError, ModelError


def create_error_response(error: Exception) -> JSONResponse:
    """Return the response for an `HTTPException`, a validation error or a `CiodError`."""
    status, detail, headers = 422, str(error), None
    match error:
        case HTTPException():
            status, detail, headers = error.status_code, error.detail, error.headers
        case RequestValidationError():  # FastAPI's own response echoes the input
            detail = "; ".join(
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
                for problem in error.errors()[:5]
            )
        case DatasetError():
            status = 400
        case ModelError():
            status = 409
    # Text from a JSON request can have surrogates.
    detail = detail.encode(errors="backslashreplace").decode()
    return JSONResponse({"detail": detail}, status, headers)
