// Package directory reads users and their groups from LDAP, under the ids that Keystone gives them.
package directory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-ldap/ldap/v3"
	"golang.org/x/sync/singleflight"

	"github.com/corbel-iam/corbel/internal/iam"
)

const (
	pageSize = 500
	// patience bounds each exchange with the server. A request gives up sooner, and a listing goes on without it.
	patience = 20 * time.Second
	// relistAfter is how long a listing of ids is trusted to be whole.
	relistAfter = 2 * time.Second
	// dialing is the key of the flight that connects.
	dialing = ""
)

// Server is one node's connection to a directory.
type Server struct {
	url      string
	tls      *tls.Config
	startTLS bool
	bind     *url.Userinfo

	conn     atomic.Pointer[ldap.Conn]
	flights  singleflight.Group
	listings sync.Map // *listing, by tree
}

// New takes ldaps://BIND_DN:PASSWORD@HOST?ca=FILE. With ldap:// it uses StartTLS, unless the host is loopback and there is no ca.
func New(u *url.URL) (*Server, error) {
	s := &Server{url: u.Scheme + "://" + u.Host, bind: u.User, tls: &tls.Config{ServerName: u.Hostname(), MinVersion: tls.VersionTLS12}}
	for name, values := range u.Query() {
		if name != "ca" {
			return nil, errors.New("an LDAP URL takes only the parameter ca")
		}
		pem, err := os.ReadFile(values[0])
		if s.tls.RootCAs = x509.NewCertPool(); !s.tls.RootCAs.AppendCertsFromPEM(pem) {
			return nil, cmp.Or(err, errors.New("its ca holds no certificate"))
		}
	}
	s.startTLS = u.Scheme == "ldap" && (s.tls.RootCAs != nil || !iam.IsLoopback(u.Hostname()))
	return s, nil
}

// Close ends the connection.
func (s *Server) Close() {
	if conn := s.conn.Swap(nil); conn != nil {
		_ = conn.Close() // nothing was written
	}
}

// shared runs do once for all who wait under a key.
func (s *Server) shared[T any](ctx context.Context, key string, do func() (T, error)) (value T, _ error) {
	select {
	case result := <-s.flights.DoChan(key, func() (any, error) { return do() }):
		value, _ = result.Val.(T)
		return value, result.Err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func (s *Server) connect(ctx context.Context) (*ldap.Conn, error) {
	if conn := s.conn.Load(); conn != nil && !conn.IsClosing() {
		return conn, nil
	}
	return s.shared(ctx, dialing, func() (*ldap.Conn, error) {
		conn, err := ldap.DialURL(s.url, ldap.DialWithDialer(&net.Dialer{Timeout: patience}), ldap.DialWithTLSConfig(s.tls))
		if err != nil {
			return nil, err
		}
		if conn.SetTimeout(patience); s.startTLS {
			err = conn.StartTLS(s.tls)
		}
		if password, _ := s.bind.Password(); err == nil && s.bind != nil {
			err = conn.Bind(s.bind.Username(), password)
		}
		if err != nil {
			return nil, errors.Join(err, conn.Close())
		}
		s.Close()
		s.conn.Store(conn)
		return conn, nil
	})
}

// tree is where one kind of entry is found.
type tree struct {
	kind, base, filter, idAttribute, domain string
	scope                                   int
	unmapped                                bool
}

func treeOf(d *iam.Directory, domain string, kind iam.ActorKind) tree {
	t := tree{"user", d.UserTreeDN, "(objectClass=" + d.UserObjectClass + ")" + d.UserFilter, d.UserIDAttribute, domain, ldap.ScopeSingleLevel, d.UnmappedIDs}
	if kind == iam.GroupActor {
		t.kind, t.base, t.filter, t.idAttribute = "group", d.GroupTreeDN, "(objectClass="+d.GroupObjectClass+")"+d.GroupFilter, d.GroupIDAttribute
	}
	if d.QueryScope == "sub" {
		t.scope = ldap.ScopeWholeSubtree
	}
	return t
}

// localID returns an entry's id. Of several values, it is the one in the entry's name, or else the first.
func (t tree) localID(e *ldap.Entry) string {
	values := e.GetEqualFoldAttributeValues(t.idAttribute)
	if len(values) == 0 {
		return ""
	}
	if len(values) > 1 {
		if dn, err := ldap.ParseDN(e.DN); err == nil && len(dn.RDNs) > 0 && strings.EqualFold(dn.RDNs[0].Attributes[0].Type, t.idAttribute) {
			return dn.RDNs[0].Attributes[0].Value
		}
	}
	return values[0]
}

// digest reports whether an id has the form of a mapped one, which no entry may choose for itself.
func digest(id string) bool { return len(id) == 2*sha256.Size && iam.KeystoneShaped(id) }

func (t tree) publicID(local string) string {
	if t.unmapped && digest(local) {
		return ""
	} else if t.unmapped || local == "" {
		return local
	}
	sum := sha256.Sum256([]byte(t.domain + t.kind + local))
	return hex.EncodeToString(sum[:])
}

func equals(attribute, value string) string {
	return "(" + attribute + "=" + ldap.EscapeFilter(value) + ")"
}

// search returns every page. A size limit is an error, and never a short answer.
func (s *Server) search(ctx context.Context, t tree, filter string, attributes ...string) ([]*ldap.Entry, error) {
	if t.base == "" {
		return nil, nil
	}
	conn, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	type outcome struct {
		*ldap.SearchResult
		err error
	}
	done := make(chan outcome, 1)
	go func() {
		request := ldap.NewSearchRequest(t.base, t.scope, ldap.NeverDerefAliases, 0, 0, false, "(&"+t.filter+filter+")", append(attributes, t.idAttribute), nil)
		result, err := conn.SearchWithPaging(request, pageSize)
		if ldap.IsErrorWithCode(err, ldap.ErrorNetwork) {
			_ = conn.Close() // the next request dials again
		}
		done <- outcome{result, err}
	}()
	select {
	case result := <-done:
		if result.err != nil {
			return nil, result.err
		}
		return result.Entries, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// searchAlone is search on a connection of its own. A server keeps the state of one
// paged search a connection, so beside another search a second page may be refused.
func (s *Server) searchAlone(ctx context.Context, t tree, filter string) ([]*ldap.Entry, error) {
	alone := &Server{url: s.url, tls: s.tls, startTLS: s.startTLS, bind: s.bind}
	// A connection that is still being made when ctx ends is closed too.
	defer func() {
		go func() {
			_, _, _ = alone.flights.Do(dialing, func() (any, error) { return nil, nil })
			alone.Close()
		}()
	}()
	return alone.search(ctx, t, filter)
}

// listing undoes the mapping of ids, which is a digest. It says only where to look: every fact is read afresh.
type listing struct {
	local map[string]string
	at    time.Time
}

// MayHave reports whether a directory could have an entry with a public id.
func MayHave(d *iam.Directory, id string) bool {
	return d.UnmappedIDs != digest(id) && id != "" && !iam.ReservedUser(id)
}

func (s *Server) localID(ctx context.Context, t tree, id string) (string, error) {
	if t.unmapped {
		return id, nil
	}
	kept, _ := s.listings.Load(t)
	if l, ok := kept.(*listing); ok && (l.local[id] != "" || time.Since(l.at) < relistAfter) {
		return l.local[id], nil
	}
	l, err := s.shared(ctx, fmt.Sprint(t), func() (*listing, error) {
		entries, err := s.searchAlone(context.WithoutCancel(ctx), t, "")
		if err != nil {
			return nil, err
		}
		l := &listing{make(map[string]string, len(entries)), time.Now()}
		for _, e := range entries {
			l.local[t.publicID(t.localID(e))] = t.localID(e)
		}
		s.listings.Store(t, l)
		return l, nil
	})
	if err != nil {
		return "", err
	}
	return l.local[id], nil
}

func (s *Server) find(ctx context.Context, t tree, id string, attributes ...string) (found *ldap.Entry, _ error) {
	local, err := s.localID(ctx, t, id)
	if err != nil || local == "" {
		return nil, err
	}
	entries, err := s.search(ctx, t, equals(t.idAttribute, local), attributes...)
	for _, e := range entries {
		// A directory ignores case and spaces, and ids do not.
		if t.localID(e) == local && found != nil {
			return nil, fmt.Errorf("two entries have the id %q", local)
		} else if t.localID(e) == local {
			found = e
		}
	}
	return found, err
}

// Name returns the id that the directory itself has for a user or a group, or "" if it has no such entry.
func (s *Server) Name(ctx context.Context, d *iam.Directory, domain string, a iam.Actor) (string, error) {
	t := treeOf(d, domain, a.Kind)
	entry, err := s.find(ctx, t, a.ID)
	if entry == nil {
		return "", err
	}
	return t.localID(entry), err
}

// User is what a decision needs of an entry.
type User struct {
	Enabled bool
	// Groups is their public ids.
	Groups []string
}

// User returns the user with a public id, or nil.
func (s *Server) User(ctx context.Context, d *iam.Directory, domain, id string) (*User, error) {
	users, groups := treeOf(d, domain, iam.UserActor), treeOf(d, domain, iam.GroupActor)
	entry, err := s.find(ctx, users, id, d.UserEnabledAttribute)
	if entry == nil || err != nil {
		return nil, err
	}
	member := entry.DN
	if d.GroupMembersAreIDs {
		member = users.localID(entry)
	}
	entries, err := s.search(ctx, groups, equals(d.GroupMemberAttribute, member))
	if ldap.IsErrorAnyOf(err, ldap.LDAPResultProtocolError, ldap.LDAPResultUnwillingToPerform) { // a page's cookie was refused
		entries, err = s.searchAlone(ctx, groups, equals(d.GroupMemberAttribute, member))
	}
	user := &User{Enabled: enabled(d, entry.GetEqualFoldAttributeValue(d.UserEnabledAttribute))}
	for _, e := range entries {
		if id := groups.publicID(groups.localID(e)); id != "" {
			user.Groups = append(user.Groups, id)
		}
	}
	return user, err
}

// enabled reads the attribute. A value that cannot be read disables.
func enabled(d *iam.Directory, value string) bool {
	if value = cmp.Or(value, d.UserEnabledDefault); d.UserEnabledMask != 0 {
		bits, err := strconv.ParseInt(value, 10, 64)
		return err == nil && bits&d.UserEnabledMask != d.UserEnabledMask
	}
	// Keystone takes a number only from the attribute of that name.
	if !d.UserEnabledInvert && d.UserEnabledAttribute != "enabled" {
		return strings.EqualFold(value, "true")
	}
	set, err := strconv.ParseBool(strings.ToLower(value))
	return err == nil && set != d.UserEnabledInvert
}

// Examine returns why the directory cannot be read as d says, or nil.
func (s *Server) Examine(ctx context.Context, d *iam.Directory) error {
	users, err := s.searchAlone(ctx, treeOf(d, "", iam.UserActor), "")
	if err == nil && len(users) == 0 {
		err = errors.New("no user is visible under user_tree_dn")
	}
	if err == nil {
		_, err = s.searchAlone(ctx, treeOf(d, "", iam.GroupActor), "")
	}
	return err
}
