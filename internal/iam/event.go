package iam

// Event is one entry of a workspace's audit trail.
type Event struct {
	ID        string  `json:"id"`
	At        Instant `json:"at"`
	Workspace string  `json:"workspace"`
	Action    string  `json:"action" doc:"What happened, such as member.added."`
	Actor     string  `json:"actor" doc:"The subject who did it."`
	ActorKey  string  `json:"actorKey,omitzero" doc:"The API key that the actor used."`
	Target    string  `json:"target,omitzero" doc:"The id of what it was done to."`
	// Detail holds no email and no secret.
	Detail map[string]string `json:"detail,omitempty"`
}
