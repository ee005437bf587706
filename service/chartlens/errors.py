"""Errors whose messages are safe to show and to log: none quotes patient data."""


class ChartlensError(Exception):
    status = 500
    code = "error"


class InputError(ChartlensError):
    status = 422
    code = "bad_input"


class TooLargeError(InputError):
    status = 413
    code = "too_large"


class UnauthenticatedError(ChartlensError):
    status = 401
    code = "unauthenticated"


class ForbiddenError(ChartlensError):
    status = 403
    code = "forbidden"


class NotFoundError(ChartlensError):
    status = 404
    code = "not_found"


class ConflictError(ChartlensError):
    status = 409
    code = "conflict"


class SetupError(ChartlensError):
    """Settings, keys, the schema or the model are missing or do not fit together."""

    code = "setup"


class TamperedError(ChartlensError):
    """Stored data fails its authentication."""

    code = "tampered"
