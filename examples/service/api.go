package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/corbel-iam/corbel/client"
)

type server struct {
	ID        string        `json:"id"`
	Owner     client.Target `json:"owner"`
	CreatedBy string        `json:"created_by"`
}

// api keeps its servers in memory.
type api struct {
	corbel  *client.Client
	mu      sync.Mutex
	servers map[string]server
}

func newAPI(corbel *client.Client) http.Handler {
	a, mux := &api{corbel: corbel, servers: make(map[string]server)}, http.NewServeMux()
	route := func(pattern, operation string, owner client.Owner, handler http.HandlerFunc) {
		mux.Handle(pattern, corbel.Guard(operation, owner)(handler))
	}
	// With no server to have an owner, the request says where, in OpenStack-Target.
	route("POST /servers", "compute:servers:create", nil, a.create)
	route("GET /servers", "compute:servers:list", nil, a.list)
	route("GET /servers/{id}", "compute:servers:show", a.owner, a.show)
	route("DELETE /servers/{id}", "compute:servers:delete", a.owner, a.delete)
	return mux
}

func (a *api) find(r *http.Request) (server, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s, ok := a.servers[r.PathValue("id")]; ok {
		return s, nil
	}
	return server{}, client.ErrNotFound
}

func (a *api) owner(r *http.Request) (client.Target, error) {
	s, err := a.find(r)
	return s.Owner, err
}

// create takes the owner from the decision, so a server lands only where that allowed it.
func (a *api) create(w http.ResponseWriter, r *http.Request) {
	access := client.AccessOf(r.Context())
	s := server{ID: rand.Text(), Owner: access.Target, CreatedBy: access.User}
	a.mu.Lock()
	a.servers[s.ID] = s
	a.mu.Unlock()
	reply(w, http.StatusCreated, s, nil)
}

// list shows each server that its own owner lets the user see. Being allowed to
// list says nothing about that.
func (a *api) list(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	page := slices.SortedFunc(maps.Values(a.servers), func(x, y server) int { return cmp.Compare(x.ID, y.ID) })
	a.mu.Unlock()
	who := client.AccessOf(r.Context()).Subject
	page, err := client.Filter(r.Context(), a.corbel, who, "compute:servers:show", page, func(s server) client.Target { return s.Owner })
	reply(w, http.StatusOK, page, err)
}

func (a *api) show(w http.ResponseWriter, r *http.Request) {
	s, err := a.find(r)
	reply(w, http.StatusOK, s, err)
}

func (a *api) delete(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	delete(a.servers, r.PathValue("id"))
	a.mu.Unlock()
	w.WriteHeader(http.StatusNoContent)
}

func reply[Body server | []server](w http.ResponseWriter, status int, body Body, err error) {
	if err != nil {
		client.WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the user has gone
}
