// Package tuples reads assignments from OpenFGA. It reads tuples and asks no
// Check, so that the one evaluator decides.
package tuples

import (
	"context"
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
	// Store is that of an OpenFGA position.
	Store = "fga"

	objectType = "grant"
	// pageSize is the most that OpenFGA gives.
	pageSize = 100
	// MaxTuples bounds those of one actor.
	MaxTuples = 10_000
	readers   = 8
	// A request follows this many pages of the changelog, from an hour before the node's first.
	changePages = 5
	changesFrom = time.Hour
)

// Server is one node's connection to OpenFGA.
type Server struct {
	api     openfga.OpenFgaApi
	cursors sync.Map // the changelog's continuation token, by the id of a store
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

// Position returns one that the changelog has reached, or false if it gives none.
func (s *Server) Position(ctx context.Context, storeID string) (_ iam.Position, ok bool, _ error) {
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
		if err != nil {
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
	return iam.Position{Store: Store, At: cursor, History: storeID}, plainToken.MatchString(cursor), nil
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
		if err != nil {
			return nil, err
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
	parts := strings.Split(strings.TrimPrefix(key.Object, objectType+":"), "/")
	if len(parts) != 3 || key.Condition != nil || g.Reach.UnmarshalText([]byte(strings.TrimPrefix(key.Relation, "on_"))) != nil {
		return g, false
	}
	id, idErr := url.QueryUnescape(parts[1])
	role, roleErr := url.QueryUnescape(parts[2])
	target, err := iam.ParseTarget(parts[0] + ":" + id)
	g.Target, g.RoleID = target, role
	return g, idErr == nil && roleErr == nil && err == nil
}
