package voter

import (
	"github.com/corbel-iam/corbel/internal/control/cloud"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/route"
)

// positionPath is where a caller learns the version that includes a write made through Keystone.
const positionPath = "/v4/keystone/position"

type position struct {
	Version iam.Version `json:"version"`
}

// openKeystone gives the voter its side of an existing cloud.
func (v *voter) openKeystone() (*cloud.Keystone, error) {
	keystone, err := cloud.Open(v.options.Keystone, v.KeystoneDatabase, v.Guard.Source, v.Guard.Stores, v.Log)
	if err != nil {
		return nil, err
	}
	v.OnClose(keystone.Close)
	v.Primary, v.SlotWanted, v.Examine = keystone.Position, keystone.Nudge, keystone.Examine
	v.Internal.Route("GET "+positionPath, route.JSON(func(c *route.Call, _ route.None) (position, error) {
		trust, err := v.Guard.Source.Trust()
		if err != nil {
			return position{}, err
		}
		if _, unknown := trust.Callers.Match(c.By); unknown != nil {
			return position{}, unknown
		}
		at, err := keystone.Position(c.R.Context())
		both := iam.Positions{at.Public()}
		return position{iam.Version{Assignment: both, Identity: both}}, err
	}))
	return keystone, nil
}
