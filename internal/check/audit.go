package check

import (
	"encoding/json/jsontext"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/iam"
)

type disagreementEvent struct {
	Subject string   `json:"subject"`
	Members []string `json:"members"`
}

type inspectEvent struct {
	Subject string         `json:"subject"`
	Targets []iam.Target   `json:"targets"`
	Version jsontext.Value `json:"version"`
}

// audit records what is out of the ordinary in a request that will be answered.
func (h *Handler) audit(x *exchange, w *who, version []byte) error {
	if err := h.auditDisagreement(x, w); err != nil {
		return err
	}
	if !x.inspect {
		return nil
	}
	return audit.Record(h.Audit, "inspect", x.peer.ID.String(), inspectEvent{w.named.Sub, x.targets, version})
}

func (h *Handler) auditDisagreement(x *exchange, w *who) error {
	if members := disagreements(&x.request, w.named); members != nil {
		return audit.Record(h.Audit, "chain.disagreement", x.peer.ID.String(), disagreementEvent{w.named.Sub, members})
	}
	return nil
}
