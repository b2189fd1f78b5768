class AccessInfoV3:
    user_id: str
    project_id: str | None
    role_ids: list[str]
    trust_scoped: bool
    trustor_user_id: str
    oauth_access_token_id: str | None
    application_credential_id: str | None

def create(*, body: object) -> AccessInfoV3: ...
