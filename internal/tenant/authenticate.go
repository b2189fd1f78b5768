package tenant

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"strings"

	"github.com/corbel-iam/corbel/internal/authority"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/control/token"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/source"
	"github.com/corbel-iam/corbel/internal/source/schema"
	"github.com/corbel-iam/corbel/internal/svid"
	"github.com/corbel-iam/corbel/internal/tenant/signin"
)

// Credentials is what a request presents.
type Credentials struct {
	// Bearer is an API key or a token.
	Bearer string
	// DevWorkspace, if there is no Bearer, makes a developer its admin. The
	// transport sets it only where that is allowed.
	DevWorkspace string
	// Selected is the workspace that the request selects, if any.
	Selected string
	// Address is where the request comes from.
	Address netip.Addr
}

// Authenticate returns who presents c, in a state that holds every write acknowledged so far.
func (s *Service) Authenticate(ctx context.Context, c Credentials) (*Principal, error) {
	by, err := s.identify(ctx, c)
	if err == nil {
		err = s.settle(ctx, by, c.Selected)
	}
	if err != nil {
		return nil, s.failures.note(c.Address, err)
	}
	by.address = c.Address
	return by, nil
}

func (s *Service) identify(ctx context.Context, c Credentials) (*Principal, error) {
	if err := s.Records.Barrier(ctx); err != nil {
		return nil, err
	}
	if c.Bearer == "" {
		return s.developer(ctx, c.DevWorkspace)
	}
	by, err := s.root(ctx, c.Bearer)
	if by != nil || err != nil {
		return by, err
	}
	err = source.Read(s.Source, func(view source.View) error {
		return s.WithBearer(view, c.Bearer, func(b authority.Bearer) error {
			by = &Principal{Subject: b.Subject.Sub, Via: ViaToken, credential: token.Parent{Subject: b.Subject}}
			return nil
		})
	})
	return by, err
}

// root identifies the holder of an API key, or of a token of the identity
// provider. For any other credential it returns nil.
func (s *Service) root(ctx context.Context, bearer string) (*Principal, error) {
	if strings.HasPrefix(bearer, keySecrets.prefix) {
		return s.keyHolder(ctx, bearer)
	}
	verified, ours, err := s.verifyPerson(ctx, bearer)
	if !ours || err != nil {
		return nil, err
	}
	if verified.Err != nil {
		return nil, problem.New(problem.Unauthenticated, "the token is not valid: "+verified.Err.Error())
	}
	return s.person(ctx, bearer, verified)
}

// verifyPerson verifies a token, if it is the identity provider's.
func (s *Service) verifyPerson(ctx context.Context, bearer string) (_ credential.Result, ours bool, _ error) {
	if s.Provider == nil || len(bearer) > credential.MaxBytes {
		return credential.Result{}, false, nil
	}
	verified, err := s.Provider.Verify(ctx, bearer)
	if errors.Is(err, signin.ErrForeign) {
		return verified, false, nil
	}
	// The provider may have an issuer record too, for another audience.
	if errors.Is(verified.Err, credential.ErrAudience) {
		_, recorded := s.Records.Node.Store().Peek(schema.Key(&iam.Issuer{Iss: s.Provider.Issuer}))
		return verified, !recorded, nil
	}
	return verified, true, err
}

var errUnknownKey = problem.New(problem.Unauthenticated, "the API key is unknown, has expired or has been revoked")

func (s *Service) keyHolder(ctx context.Context, apiKey string) (*Principal, error) {
	var key *iam.APIKey
	err := source.Read(s.Source, func(view source.View) error {
		key = view.APIKey(keySecrets.idIn(apiKey))
		return nil
	})
	if err != nil || key == nil {
		return nil, cmp.Or(err, error(errUnknownKey))
	}
	if genuine, err := keySecrets.genuine(ctx, s.Vault, apiKey); !genuine {
		return nil, cmp.Or(err, error(errUnknownKey))
	}
	return &Principal{Subject: key.UserID, Via: ViaKey, credential: keyRoot(key)}, nil
}

// settle refuses a credential that is not live, reads its keys, and chooses the active workspace.
func (s *Service) settle(ctx context.Context, by *Principal, selected string) error {
	err := source.Read(s.Source, func(view source.View) error {
		for key := view.APIKey(by.KeyID()); key != nil; key = view.APIKey(key.ParentID) {
			by.keys = append(by.keys, key)
			if by.Via == ViaKey {
				by.credential.Token.IDs = append(by.credential.Token.IDs, key.ID)
			}
		}
		if err := s.Vouch(ctx, view, by.credential.Subject); err != nil {
			return err
		}
		return authority.Evaluate(view, by.credential.Subject, func(e *decide.Evaluator) error {
			switch {
			case !e.Live() && by.Via == ViaKey:
				return errUnknownKey
			case !e.Live():
				return authority.ErrEnded
			}
			return s.choose(e, by, selected)
		})
	})
	if err == nil && by.Via == ViaKey && by.Workspace != nil {
		s.uses.note(by.useOf(by.KeyID()))
	}
	return err
}

// Root returns what the token endpoint makes a token from, for an API key or a
// token of the identity provider. For any other credential it returns nil.
func (s *Service) Root(ctx context.Context, c Credentials) (*token.Parent, error) {
	if !strings.HasPrefix(c.Bearer, keySecrets.prefix) {
		if _, ours, err := s.verifyPerson(ctx, c.Bearer); !ours || err != nil {
			return nil, err
		}
	}
	by, err := s.Authenticate(ctx, c)
	if err != nil {
		return nil, err
	}
	if by.Via == ViaKey {
		by.credential.ExpiresAt = by.keyExpiry()
		// Checks apply the key's own limits. This tells other verifiers of its workspace too.
		by.credential.Restrictions = &iam.Restrictions{Targets: iam.TargetSet{domain(by.keys[0].WorkspaceID): true}}
	}
	return &by.credential, nil
}

// Revoke ends an API key, or a token of the identity provider, and all that was
// made from it, for whoever holds it. ours is false for any other credential.
func (s *Service) Revoke(ctx context.Context, bearer string) (_ iam.Version, ours bool, err error) {
	var change iam.Change
	by := new(Principal)
	if strings.HasPrefix(bearer, keySecrets.prefix) {
		if by, err = s.identify(ctx, Credentials{Bearer: bearer}); problem.Is(err, problem.Unauthenticated) {
			return iam.Version{}, true, nil
		} else if err != nil {
			return iam.Version{}, true, err
		}
		change = iam.Change{Record: &iam.APIKey{ID: by.KeyID()}, Delete: true}
	} else {
		verified, ours, err := s.verifyPerson(ctx, bearer)
		if !ours || err != nil || verified.Revocation() == nil {
			return iam.Version{}, ours, err
		}
		by.Subject, change.Record = iam.PersonID(s.Provider.Issuer, verified.Signed.Sub), verified.Revocation()
	}
	err = s.commit(ctx, by, func(t *txn) error {
		t.changes = append(t.changes, change)
		return nil
	})
	return by.Version, true, err
}

var errNotOperator = problem.New(problem.NotPermitted, "this route needs the header X-Internal-Token, equal to the server's CORBEL_INTERNAL_TOKEN")

// OperatorByToken returns the operator, for the holder of the internal token.
func (s *Service) OperatorByToken(ctx context.Context, presented string, from netip.Addr) (*Principal, error) {
	if presented == "" || s.InternalToken == "" {
		return nil, errNotOperator
	}
	// People choose this secret, so past the limit even the right guess is refused.
	if err := s.guesses.check(from); err != nil {
		return nil, err
	}
	if !secrets.Matches(secrets.Hash(s.InternalToken), presented) {
		return nil, s.guesses.count(from, errNotOperator)
	}
	return &Principal{Subject: iam.Operator, Via: ViaOperator}, s.Records.Barrier(ctx)
}

// OperatorBySVID returns the operator, for an SVID that may do op on the system.
func (s *Service) OperatorBySVID(ctx context.Context, peer svid.Peer, op iam.Pattern) (*Principal, error) {
	by := &Principal{Via: ViaOperator, peer: peer, needs: op}
	return by, s.Records.View(ctx, func(snap *store.Snapshot) (err error) {
		by.Subject, err = s.Guard.Authorize(snap, peer, op)
		return err
	})
}
