// Package tuples reads assignments from OpenFGA. It reads tuples and asks no
// Check, so that the one evaluator decides.
package tuples

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	openfga "github.com/openfga/go-sdk"
	"golang.org/x/sync/errgroup"

	"github.com/corbel-iam/corbel/internal/iam"
)

const (
	objectType = "grant"
	// pageSize is the most that OpenFGA gives.
	pageSize = 100
	// MaxTuples bounds those of one actor.
	MaxTuples = 10_000
	readers   = 8
	// A request follows this many pages of the changelog, from an hour before the node's first.
	changePages = 5
	changesFrom = time.Hour
	// A store is looked up this often, since one that is missing or deleted is read with no error.
	lookUpEvery = time.Second
)

// The SDK takes a reply with no body, as a proxy may give, for an empty page.
var errNoList = errors.New("the reply holds no list, so it is not OpenFGA's")

// Server is one node's connection to OpenFGA.
type Server struct {
	api     openfga.OpenFgaApi
	cursors sync.Map // the changelog's continuation token, by the id of a store
	found   sync.Map // when each store was last seen to exist
}

// New takes https://:API_TOKEN@HOST, where the token is optional.
func New(u *url.URL) (*Server, error) {
	config := openfga.Configuration{
		ApiUrl: u.Scheme + "://" + u.Host + strings.TrimRight(u.Path, "/"), DefaultHeaders: map[string]string{},
		HTTPClient: &http.Client{
			Transport:     &http.Transport{MaxConnsPerHost: 64, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		// A client tries another replica sooner than a pause here would end.
		RetryParams: &openfga.RetryParams{MaxRetry: 0, MinWaitInMs: 1},
	}
	if err := iam.CheckSecureURL(config.ApiUrl); err != nil {
		return nil, err
	}
	if token, ok := u.User.Password(); ok {
		config.DefaultHeaders["Authorization"] = "Bearer " + token
	}
	valid, err := openfga.NewConfiguration(config)
	if err != nil {
		return nil, err
	}
	return &Server{api: openfga.NewAPIClient(valid).OpenFgaApi}, nil
}

var plainToken = regexp.MustCompile(`^[A-Za-z0-9_=+/-]+$`)

func (s *Server) lookUp(ctx context.Context, storeID string) error {
	kept, _ := s.found.Load(storeID)
	if at, _ := kept.(time.Time); time.Since(at) < lookUpEvery {
		return nil
	}
	asked := time.Now()
	_, _, err := s.api.GetStore(ctx, storeID).Execute() //nolint:bodyclose // the SDK has read and closed it
	if err == nil {
		s.found.Store(storeID, asked)
	}
	return err
}

// Position returns one that the changelog has reached, or false if it gives none. It fails if there is no such store.
func (s *Server) Position(ctx context.Context, storeID string) (_ iam.Position, ok bool, _ error) {
	if err := s.lookUp(ctx, storeID); err != nil {
		return iam.Position{}, false, err
	}
	kept, _ := s.cursors.Load(storeID)
	cursor, _ := kept.(string)
	for range changePages {
		request := s.api.ReadChanges(ctx, storeID).Type_(objectType).PageSize(pageSize)
		if cursor == "" {
			request = request.StartTime(time.Now().Add(-changesFrom).UTC())
		} else {
			request = request.ContinuationToken(cursor)
		}
		page, _, err := request.Execute() //nolint:bodyclose // the SDK has read and closed it
		if _, invalid := errors.AsType[openfga.FgaApiValidationError](err); invalid && cursor != "" {
			cursor = "" // a token does not outlast a change of datastore
			s.cursors.Delete(storeID)
			continue
		} else if err != nil {
			return iam.Position{}, false, err
		}
		if len(page.Changes) > 0 {
			cursor = page.GetContinuationToken()
			s.cursors.Store(storeID, cursor)
		}
		if len(page.Changes) < pageSize {
			break
		}
	}
	return iam.Position{Store: iam.OpenFGAStore, At: cursor, History: storeID}, plainToken.MatchString(cursor), nil
}

// Grants returns those of some actors.
func (s *Server) Grants(ctx context.Context, storeID string, actors []iam.Actor, consistent bool) ([]iam.Grant, error) {
	lists := make([][]iam.Grant, len(actors))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for i, actor := range actors {
		group.Go(func() (err error) {
			lists[i], err = s.grantsOf(ctx, storeID, actor, consistent)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(lists...), err
}

func (s *Server) grantsOf(ctx context.Context, storeID string, actor iam.Actor, consistent bool) (grants []iam.Grant, _ error) {
	user := iam.Actor{Kind: actor.Kind, ID: url.QueryEscape(actor.ID)}.String()
	request := openfga.ReadRequest{TupleKey: &openfga.ReadRequestTupleKey{User: &user, Object: new(objectType + ":")}, PageSize: new(int32(pageSize))}
	if consistent {
		request.Consistency = new(openfga.CONSISTENCYPREFERENCE_HIGHER_CONSISTENCY)
	}
	for range MaxTuples / pageSize {
		page, _, err := s.api.Read(ctx, storeID).Body(request).Execute() //nolint:bodyclose // the SDK has read and closed it
		if err != nil || page.Tuples == nil {
			return nil, cmp.Or(err, errNoList)
		}
		for _, tuple := range page.Tuples {
			if grant, ok := grantOf(tuple.Key); ok && tuple.Key.User == user {
				grant.Actor = actor
				grants = append(grants, grant)
			}
		}
		if request.ContinuationToken = &page.ContinuationToken; page.ContinuationToken == "" {
			return grants, nil
		}
	}
	return nil, fmt.Errorf("%s has more than %d tuples", actor, MaxTuples)
}

// grantOf reads grant:KIND/ID/ROLE_ID. A tuple of another form, or with a condition, gives nothing.
func grantOf(key openfga.TupleKey) (g iam.Grant, ok bool) {
	object, isGrant := strings.CutPrefix(key.Object, objectType+":")
	reach, isOn := strings.CutPrefix(key.Relation, "on_")
	parts := strings.Split(object, "/")
	if !isGrant || !isOn || len(parts) != 3 || parts[0] != "project" && parts[0] != "domain" || key.Condition != nil || g.Reach.UnmarshalText([]byte(reach)) != nil {
		return g, false
	}
	id, idErr := url.QueryUnescape(parts[1])
	role, roleErr := url.QueryUnescape(parts[2])
	target, err := iam.ParseTarget(parts[0] + ":" + id)
	g.Target, g.RoleID = target, role
	return g, idErr == nil && roleErr == nil && err == nil
}
