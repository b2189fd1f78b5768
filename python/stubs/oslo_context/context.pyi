class RequestContext:
    auth_token: str | None

def get_current() -> RequestContext | None: ...
