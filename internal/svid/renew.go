package svid

import (
	"bytes"
	"context"
	"crypto/x509"
	"time"

	"github.com/corbel-iam/corbel/internal/problem"
)

// Backdate is how much earlier than its issue the built-in CA makes a
// certificate valid, for machines whose clocks are behind.
const Backdate = 5 * time.Minute

// Lifetime returns how long a certificate of the built-in CA was issued for.
func Lifetime(leaf *x509.Certificate) time.Duration {
	return leaf.NotAfter.Sub(leaf.NotBefore) - Backdate
}

// RenewalDue reports that an SVID of the built-in CA has used a third of its
// life or is dated ahead, or that another root signs now.
func (m *Material) RenewalDue(now time.Time) bool {
	return m.Leaf().NotAfter.Sub(now) < Lifetime(m.Leaf())*2/3 || now.Before(m.Leaf().NotBefore) ||
		!bytes.Equal(m.Leaf().AuthorityKeyId, m.Roots.X509Authorities()[0].SubjectKeyId)
}

// RenewPath is where the holder of an SVID of the built-in CA gets a new one.
const RenewPath = "/v4/svids/renew"

// Renewal asks for an SVID like the one that is presented.
type Renewal struct {
	CSR string `json:"csr"`
}

// Issued is a certificate with its chain, and the trust bundle, in PEM.
type Issued struct {
	Certificate string    `json:"certificate"`
	Bundle      string    `json:"bundle"`
	ExpiresAt   time.Time `json:"expires_at"`
}

// Renew replaces the client's SVID, through the first voter that answers. It
// keeps the key, so that a reader of the folder never sees a mismatched pair.
func (c *Client) Renew(ctx context.Context, addresses []string) error {
	current := c.Current()
	csr, err := NewCSR(current.SVID.PrivateKey)
	if err != nil {
		return err
	}
	err = problem.New(problem.Unavailable, "no voter is known")
	for _, address := range addresses {
		var issued Issued
		attempt, cancel := context.WithTimeout(ctx, 5*dialTimeout)
		issued, err = c.Call[Issued](attempt, address, RenewPath, Renewal{csr})
		if cancel(); err == nil {
			defer c.Close() // they carry the old one
			return c.Replace(Files{[]byte(issued.Certificate), current.Key, []byte(issued.Bundle)})
		}
	}
	return err
}
