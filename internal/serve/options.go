package serve

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/admission"
	"github.com/corbel-iam/corbel/internal/datadir"
	"github.com/corbel-iam/corbel/internal/flags"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Options is the settings that every node has.
type Options struct {
	Data           datadir.Dir `help:"Data folder; created if need be." required:"" placeholder:"DIR"`
	Listen         string      `help:"Public address: health, keys and, on a voter, tokens, the tenant API and the console." default:"127.0.0.1:8470" placeholder:"ADDR"`
	InternalListen string      `help:"Internal address, over SPIFFE mTLS: checks, the operator API and other nodes." default:"127.0.0.1:8471" placeholder:"ADDR"`
	PublicURL      string      `name:"public-url" help:"URL at which clients reach the public listener; by default its own address. The voters' is the iss of tokens." placeholder:"URL"`
	TLSCert        string      `help:"Certificate that turns on TLS at the public address." placeholder:"FILE" and:"tls"`
	TLSKey         string      `help:"Its private key." placeholder:"FILE" and:"tls"`

	SVID        string   `name:"svid" help:"Folder of this node's SVID; read again when it changes." placeholder:"SVIDDIR" xor:"svid"`
	WorkloadAPI string   `name:"workload-api" help:"SPIFFE Workload API to get the SVID from, such as unix:///run/spire/agent.sock." placeholder:"URL" xor:"svid"`
	Join        []string `help:"Internal addresses of nodes of the cluster to join." placeholder:"ADDR"`
	KeptEntries int      `help:"Log entries kept for nodes that fall behind; one that is further behind fetches the whole state." default:"100000"`

	MaxStaleness   time.Duration `help:"Refuse checks once the state may be older than this." default:"30s"`
	MinVersionWait time.Duration `help:"How long a check waits for its min_version." default:"500ms"`
	NoIndex        bool          `help:"Answer from the store, with no index in memory."`

	KeystoneDatabase string        `help:"Keystone's PostgreSQL database, best a standby, as a role that may only SELECT." placeholder:"URL" group:"Other stores"`
	KeystoneStream   string        `help:"The same database, as a role that may replicate: answer from an index that logical decoding feeds." placeholder:"URL" group:"Other stores"`
	StoreURL         []string      `name:"store-url" help:"Address of a directory or of OpenFGA, by the id of its store record." placeholder:"ID=URL" sep:" " group:"Other stores"`
	StoreTimeout     time.Duration `help:"How long a request waits for a store other than Raft." default:"800ms" group:"Other stores"`

	DecisionLogSize flags.Bytes   `help:"Most disk that the decision log takes." default:"10GiB"`
	DecisionLogAge  time.Duration `help:"How long the decision log is kept." default:"720h"`
	AuditLogSize    flags.Bytes   `help:"Most disk that the audit log takes, and likewise the token log." default:"2GiB"`
	AuditLogAge     time.Duration `help:"How long the audit log is kept." default:"8760h"`

	admission.Options `embed:""`
	flags.Logging     `embed:""`
}

// Validate is called by the flag parser.
func (o *Options) Validate() error {
	for _, address := range o.Join {
		if _, _, err := net.SplitHostPort(address); err != nil || strings.Contains(address, "/") {
			return fmt.Errorf("--join: %q is not of the form HOST:PORT", address)
		}
	}
	switch {
	case o.PublicURL != "" && (iam.WebURL(o.PublicURL) == nil || strings.ContainsAny(o.PublicURL, "?#")):
		return errors.New("--public-url must be of the form https://HOST[:PORT][/PATH]")
	case o.KeystoneDatabase == "" && o.KeystoneStream != "":
		return errors.New("--keystone-stream needs --keystone-database, which answers whenever the stream is lost")
	case (o.KeystoneDatabase != "" || o.StoreURL != nil) && o.StoreTimeout < time.Millisecond:
		return errors.New("--store-timeout must be at least 1ms")
	case o.KeptEntries < 1:
		return errors.New("--kept-entries must be at least 1")
	case o.MaxStaleness < 250*time.Millisecond:
		return errors.New("--max-staleness must be at least 250ms, since freshness is measured ten times a second")
	case o.MinVersionWait < 0 || o.MinVersionWait > 10*time.Second:
		return errors.New("--min-version-wait must be from 0s to 10s")
	case o.DecisionLogAge < time.Minute || o.AuditLogAge < time.Minute:
		return errors.New("--decision-log-age and --audit-log-age must be at least 1m")
	}
	return o.Check()
}
